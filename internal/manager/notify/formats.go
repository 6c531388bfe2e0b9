package notify

import (
	"encoding/json"
	"strings"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
)

// standardEvent has the three members that the Standard Webhooks specification recommends.
type standardEvent struct {
	Type      string       `json:"type"`
	Timestamp time.Time    `json:"timestamp"`
	Data      standardData `json:"data"`
}

type standardData struct {
	journal.Object
	Phase    v1alpha1.Phase `json:"phase"`
	Reason   string         `json:"reason,omitempty"`
	Task     string         `json:"task,omitempty"`
	Message  string         `json:"message"`
	Commands []string       `json:"commands"`
}

// slackMessage has its words twice. Slack shows the blocks, and takes Text for its alerts. Most other chat servers
// that accept the format read only Text.
type slackMessage struct {
	Text   string         `json:"text"`
	Blocks []slackSection `json:"blocks"`
	// These three stay false, so that a name such as example.com is neither styled nor fetched.
	Markdown    bool `json:"mrkdwn"`
	UnfurlLinks bool `json:"unfurl_links"`
	UnfurlMedia bool `json:"unfurl_media"`
}

type slackSection struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// slackEscaper replaces the characters with which Slack marks links and mentions.
var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func (n news) body(format v1alpha1.NotifyFormat) json.RawMessage {
	// Nothing in either message can fail to marshal.
	if format == v1alpha1.NotifySlack {
		body, _ := json.Marshal(n.forSlack())
		return body
	}
	body, _ := json.Marshal(n.asStandardEvent())
	return body
}

func (n news) asStandardEvent() standardEvent {
	data := standardData{
		Object: n.about, Phase: n.phase, Reason: n.reason, Task: n.task, Message: n.sentence(), Commands: n.commands(),
	}
	return standardEvent{Type: n.eventType(), Timestamp: n.at, Data: data}
}

func (n news) forSlack() slackMessage {
	sentence := slackEscaper.Replace(n.sentence())
	commands := slackEscaper.Replace(strings.Join(n.commands(), "\n"))
	plain := func(text string) slackSection { return slackSection{"section", slackText{"plain_text", text}} }
	return slackMessage{Text: sentence + "\n" + commands, Blocks: []slackSection{plain(sentence), plain(commands)}}
}
