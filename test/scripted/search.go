package scripted

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// SearchTool is the name in Request.Tools of the provider's own web search.
const SearchTool = "web_search"

// PauseTurn is how Anthropic ends a reply that it goes on with when it is sent back.
const PauseTurn Stop = "pause_turn"

// Search is a web search that the provider makes before a reply's text, which cites what it has found.
// Chat Completions has none.
type Search struct {
	Query string
	// Open leaves the search without a result, as Anthropic does when it pauses or when the reply has tool calls. The
	// next reply starts with that result.
	Open bool
}

// FoundAt is the address of the one page that a search finds.
func FoundAt(query string) string { return foundSite + digest(query)[:8] }

const foundSite = "https://found.example/"

// isSealed reports whether a field has come back as it was sent. Of a real provider's, it can only tell that it is there.
func isSealed(part gjson.Result, field string) bool {
	url, seal := part.Get("url").Str, part.Get(field).Str
	return seal == digest(url) || seal != "" && !strings.HasPrefix(url, foundSite)
}

// pendingSearch is one that a request has without its result.
type pendingSearch struct{ id, query string }

// searchBlocks returns the blocks of a reply's searches on the Messages API, and the queries that have got a result.
func searchBlocks(req *Request, reply Reply, id string) (blocks []object, made []string) {
	result := func(search pendingSearch) {
		url := FoundAt(search.query)
		page := object{"type": "web_search_result", "url": url, "title": "A page", "encrypted_content": digest(url)}
		blocks = append(blocks, object{"type": "web_search_tool_result", "tool_use_id": search.id, "content": []object{page}})
		made = append(made, search.query)
	}
	for _, search := range req.pending {
		result(search)
	}
	for i, search := range reply.Searches {
		use := fmt.Sprintf("srvtoolu_%s_%d", id, i)
		blocks = append(blocks, object{"type": "server_tool_use", "id": use, "name": SearchTool, "input": object{"query": search.Query}})
		if !search.Open {
			result(pendingSearch{use, search.Query})
		}
	}
	return blocks, made
}

func citation(query string) object {
	url := FoundAt(query)
	return object{"type": "web_search_result_location", "url": url, "title": "A page", "cited_text": "What it says.",
		"encrypted_index": digest(url)}
}

func (p *anthropicParser) searchResult(b map[string]gjson.Result) string {
	id := b["tool_use_id"].Str
	i := slices.IndexFunc(p.pending, func(search pendingSearch) bool { return search.id == id })
	if i < 0 {
		return "unexpected `tool_use_id` found in `web_search_tool_result` blocks: " + id
	}
	for _, page := range b["content"].Get(`#(type=="web_search_result")#`).Array() {
		if !isSealed(page, "encrypted_content") {
			return "Invalid `encrypted_content` in `web_search_result` block"
		}
	}
	p.message(Assistant).Searched = append(p.message(Assistant).Searched, p.pending[i].query)
	p.pending = slices.Delete(p.pending, i, i+1)
	p.bind(id)
	return ""
}

// checkPending is for a user's text, which ends the turn that a search is still to be made in.
func (p *anthropicParser) checkPending() string {
	if len(p.pending) == 0 {
		return ""
	}
	return fmt.Sprintf("`web_search` tool use with id `%s` was found without a corresponding `web_search_tool_result` block",
		p.pending[0].id)
}

func checkCitations(citations gjson.Result) string {
	for _, c := range citations.Get(`#(type=="web_search_result_location")#`).Array() {
		if !isSealed(c, "encrypted_index") {
			return "Invalid `encrypted_index` in citation"
		}
	}
	return ""
}

// searchItems returns the items of a reply's searches on the Responses API, and the annotations of its text.
func searchItems(reply Reply, id string) (items []outputItem, annotations []object) {
	annotations = []object{}
	for i, search := range reply.Searches {
		url := FoundAt(search.Query)
		action := object{"type": "search", "query": search.Query, "sources": []object{{"type": "url", "url": url}}}
		items = append(items, outputItem{
			done:  object{"type": "web_search_call", "id": fmt.Sprintf("ws_%s_%d", id, i), "status": "completed", "action": action},
			blank: object{"status": "in_progress"},
		})
		annotations = append(annotations,
			object{"type": "url_citation", "url": url, "title": "A page", "start_index": 0, "end_index": len(reply.Text)})
	}
	return items, annotations
}

// mayBePaused reports whether the last message is one that the API goes on with.
func (p *anthropicParser) mayBePaused() bool {
	return p.HasTool(SearchTool) && len(p.pending)+len(p.Last().Searched) > 0
}

func withSearches(usage object, made []string) object {
	if len(made) > 0 {
		usage["server_tool_use"] = object{"web_search_requests": len(made), "web_fetch_requests": 0}
	}
	return usage
}
