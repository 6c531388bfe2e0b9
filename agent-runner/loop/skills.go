package loop

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

// A skill's text is a tool's result, so a compaction takes it out like any other. A model that is not told goes on
// without the instructions, and believes that it has them.

// noteSkill remembers the skill that a result has loaded, if it has loaded one. The result's call must still be open.
func (s *state) noteSkill(result protocol.Entry) {
	for _, call := range s.Open {
		if call.ID != result.CallID || call.Name != tools.SkillName || result.IsError {
			continue
		}
		name := gjson.GetBytes(call.Input, "name").Str
		if name != "" && !slices.Contains(s.Skills, name) {
			s.Skills = append(s.Skills, name)
		}
	}
}

// loadedSkills returns what a summary says of the skills, if any were loaded.
func (s *state) loadedSkills() string {
	if len(s.Skills) == 0 {
		return ""
	}
	return "\n\nYou had loaded these skills: " + escapeTags(strings.Join(s.Skills, ", ")) +
		". Load again each one that still applies, unless its text is below."
}
