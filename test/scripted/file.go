package scripted

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/yaml"
)

type scriptFile struct {
	Options
	Cases []struct {
		Match   []string    `json:"match"`
		Replies []replyFile `json:"replies"`
	} `json:"cases"`
}

type replyFile struct {
	Text      string `json:"text"`
	Thinking  string `json:"thinking"`
	ToolCalls []struct {
		Name  string `json:"name"`
		Input Args   `json:"input"`
	} `json:"toolCalls"`
	Delay string `json:"delay"`
	Needs int    `json:"needs"`
}

// Load reads Options and a Route of Turns from YAML:
//
//	key: demo-key
//	cases:
//	- match: [Write the report]
//	  replies:
//	  - toolCalls: [{name: Write, input: {file_path: report.md, content: Hello}}]
//	  - {text: Written., delay: 2s}
func Load(data []byte) (Script, Options, error) {
	var file scriptFile
	if err := yaml.UnmarshalStrict(data, &file); err != nil {
		return nil, Options{}, err
	}
	if len(file.Cases) == 0 {
		return nil, Options{}, errors.New("the script has no cases")
	}
	cases := make([]Case, len(file.Cases))
	for i, c := range file.Cases {
		if len(c.Replies) == 0 {
			return nil, Options{}, fmt.Errorf("cases[%d] has no replies", i)
		}
		replies := make([]Reply, len(c.Replies))
		for j, r := range c.Replies {
			delay, err := time.ParseDuration(cmp.Or(r.Delay, "0s"))
			if err != nil {
				return nil, Options{}, fmt.Errorf("cases[%d].replies[%d].delay: %w", i, j, err)
			}
			replies[j] = Reply{Text: r.Text, Thinking: r.Thinking, Delay: delay, Needs: r.Needs}
			for _, call := range r.ToolCalls {
				replies[j] = replies[j].And(call.Name, call.Input)
			}
		}
		cases[i] = Case{Match: c.Match, Script: Turns(replies...)}
	}
	return Route(cases...), file.Options, nil
}
