// The agent-runner program is the entry point of every Pod that Belay starts, but for that of a push.
package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"belay.dev/belay/agent-runner/checkpoint"
	"belay.dev/belay/agent-runner/job"
	"belay.dev/belay/agent-runner/leases"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/program"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/runner"
	"belay.dev/belay/agent-runner/workspace"
	"belay.dev/belay/internal/protocol"
)

const usage = `usage: agent-runner COMMAND

  serve               run the tasks that the gateway assigns to this Pod
  job                 run this Pod's BackgroundJob
  clone URL REVISION  clone a repository into the workspace; --depth=N, --no-submodules and --no-lfs may follow
  restore ID          make the workspace what it was at a checkpoint
  fill ID             make the workspace the files that a user is sending
  add ID              put those files into the workspace, beside what is there
  first-head ID GLOBS store the files that an isolated workspace begins with; a clone command may follow
  pack PATH           write a part of the workspace to standard output, as tar
  idle                wait to be stopped
  install DIR         copy this program into a folder`

func main() {
	runner.TuneCollector()
	program.Main(run)
}

func run(ctx context.Context, secrets *redact.Secrets, args []string) error {
	is := func(command string, operands int) bool { return len(args) == 1+operands && args[0] == command }
	switch {
	case is("serve", 0):
		client, err := preparePod()
		if err != nil {
			return err
		}
		err = runner.Serve(ctx, runner.Config{Client: client, Env: os.Environ(), Secrets: secrets,
			Workspace: protocol.WorkspaceDir, Checkpoints: protocol.CheckpointDir, Log: os.Stderr, SaveOnStop: true})
		return leases.UnlessIdle(ctx, err)
	case is("job", 0):
		client, err := preparePod()
		if err != nil {
			return err
		}
		return job.Run(ctx, job.Config{Client: client, Env: os.Environ(), Secrets: secrets,
			Workspace: protocol.WorkspaceDir, Log: os.Stdout})
	case len(args) >= 3 && args[0] == "clone":
		content, err := workspace.ParseContent(args[3:])
		if err != nil {
			return err
		}
		return workspace.Clone{URL: args[1], Revision: args[2], Content: content, Dir: protocol.WorkspaceDir,
			SecretDir: protocol.GitSecretDir, Env: os.Environ(), Secrets: secrets}.Run(ctx)
	case is("restore", 1), is("fill", 1), is("add", 1):
		client, err := protocol.InPod()
		if err != nil {
			return err
		}
		files := checkpoint.NewWorkspace(protocol.WorkspaceDir, protocol.CheckpointDir)
		return files.Prepare(ctx, client.Store(), args[0], args[1])
	case len(args) > 0 && args[0] == "first-head":
		return storeFirstHead(ctx, secrets, args[1:])
	case is("pack", 1):
		return workspace.Pack(os.Stdout, protocol.WorkspaceDir, args[1])
	case is("idle", 0):
		<-ctx.Done()
		return nil
	case is("install", 1):
		return install(args[1])
	}
	return errors.New(usage)
}

// preparePod readies the Pod for an agent's programs, and returns its client of the gateway.
func preparePod() (*protocol.Client, error) {
	process.Adopt()
	// Those programs run as the same user. This keeps them out of the runner's memory and variables.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, err
	}
	if err := workspace.ConfigureGit(os.Getenv("HOME")); err != nil {
		slog.Warn("git may refuse to work in the workspace", "cause", err)
	}
	return protocol.InPod()
}

func install(dir string) error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer func() { _ = self.Close() }()
	installed, err := os.OpenFile(filepath.Join(dir, "agent-runner"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(installed, self)
	return errors.Join(err, installed.Close())
}
