package loop

import "belay.dev/belay/agent-runner/provider"

// Bytes to a token: a cautious guess, and a count that a truthful provider is not below.
const (
	bytesPerToken     = provider.BytesPerToken
	mostBytesPerToken = 6
)

// estimate returns about how many tokens the next request has.
func (s *state) estimate() int {
	total := len(s.System) + len(s.Task) + len(s.Summary) + size(s.Messages)
	for _, tool := range s.Tools {
		total += len(tool.Name) + len(tool.Description) + len(tool.Schema)
	}
	if s.Tokens == 0 {
		return total / bytesPerToken
	}
	// Ollama counts only what it has not silently dropped.
	return max(s.Tokens+size(s.Messages[s.Counted:])/bytesPerToken, total/mostBytesPerToken)
}

func size(messages []provider.Message) (total int) {
	for _, message := range messages {
		total += message.Size()
	}
	return total
}
