// What ../api.go sends and takes. Times are RFC 3339.

export type Phase =
  "Pending" | "Blocked" | "Running" | "WaitingInput" | "Suspended" | "Completed" | "Failed" | "Cancelled" | "Skipped";

export interface Summary {
  kind: string;
  name: string;
  uid?: string;
  phase: Phase;
  reason?: string;
  message?: string;
  created?: string;
  started?: string;
  ended?: string;
  usage: { calls?: number; totalTokens?: number; cost?: string };
  progress?: string;
  suspend?: boolean;
}

export interface Question {
  id: number;
  text: string;
  outcomes?: string[];
}

export interface Round extends Summary {
  round: number;
  attempt?: number;
  runID?: string;
  subject?: string;
  outcome?: string;
  question?: Question;
  superseded?: boolean;
  abandoned?: boolean;
}

export interface Task {
  id: string;
  title: string;
  agent?: string;
  human?: boolean;
  blockedBy?: string[];
  createdBy?: string;
  depth: number;
  tokens?: number;
  cost?: number;
  rounds: Round[];
}

export interface Edge {
  from: string;
  to: string;
  label?: string;
}

export interface Overview extends Summary {
  tasks: Task[];
  edges: Edge[];
  warning?: string;
}

export interface Line {
  time: string;
  kind:
    | "attempt"
    | "system"
    | "user"
    | "assistant"
    | "call"
    | "result"
    | "recovery"
    | "stdout"
    | "stderr"
    | "question"
    | "answer"
    | "output"
    | "job"
    | "dropped"
    | "end";
  runID?: string;
  turn?: number;
  title?: string;
  text?: string;
  isError?: boolean;
  inherited?: boolean;
  draft?: string;
  settles?: string;
}

export interface Streams {
  roots: { namespace: string; roots: Summary[] };
  overview: Overview;
  transcript: Line[];
}

export interface Action {
  verb: "answer" | "retry" | "rewind" | "suspend" | "resume" | "cancel";
  answer?: { question: number; outcome?: string; text?: string };
  task?: string;
  round?: number;
  turn?: number;
}

/** Shows a task, and one of its rounds or else the current one, in the panel. */
export type Select = (id: string, round?: number) => void;
