package loop

import (
	"cmp"
	"fmt"
	"slices"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/providererror"
)

// A mediaLoad is an amount of images and PDFs. Each image and each page counts, as in Anthropic's limit.
type mediaLoad struct{ count, bytes int }

var (
	// requestLoad leaves room for text within the 20 MB that the strictest platforms take, base64 included.
	requestLoad = mediaLoad{count: 100, bytes: 12 << 20}
	// turnLoad is no more than is left when old ones have been taken out.
	turnLoad = mediaLoad{count: 20, bytes: 6 << 20}
)

// leastWindowForPDFs has room for a page, and for the rest of a conversation.
const leastWindowForPDFs = 4 * protocol.PageTokens

func loadOf(media ...protocol.Attachment) (load mediaLoad) {
	for _, attachment := range media {
		load.count += max(attachment.Pages, 1)
		load.bytes += int(attachment.Size)
	}
	return load
}

func (l mediaLoad) within(limit mediaLoad) bool {
	return l.count <= limit.count && l.bytes <= limit.bytes
}

// mediaOf returns the images and PDFs in some messages, oldest first. An index into that list is a place.
func mediaOf(messages []provider.Message) (media []protocol.Attachment) {
	for _, message := range messages {
		media = append(media, message.Media...)
	}
	return media
}

// unseenMedia returns the images and PDFs that have come since the model's last reply.
func unseenMedia(messages []provider.Message) []protocol.Attachment {
	first := len(messages)
	for first > 0 && messages[first-1].Role != provider.Assistant {
		first--
	}
	return mediaOf(messages[first:])
}

// isBlind reports whether the present model is known to take no images, and so no PDFs either.
func (a *agent) isBlind() bool {
	rs := a.state.Recovery
	return a.policy.Model(rs).TextOnly || rs.Quirks&providererror.NoImages != 0
}

func (a *agent) mediaLimit() mediaLoad {
	return mediaLoad{count: cmp.Or(a.state.Recovery.MostMedia, requestLoad.count), bytes: requestLoad.bytes}
}

// sight returns what the next result may show.
func (a *agent) sight() tools.Sight {
	window := a.policy.Window(a.state.Recovery)
	used := loadOf(unseenMedia(a.state.Messages)...)
	sight := tools.Sight{
		NoImages:    a.isBlind(),
		NoPDFs:      a.isBlind() || window > 0 && window < leastWindowForPDFs,
		ImageTokens: a.wholeTurnRoom() / bytesPerToken,
		Tokens:      a.turnRoom() / bytesPerToken,
		Bytes:       turnLoad.bytes - used.bytes,
		Count:       min(turnLoad.count, a.mediaLimit().count) - used.count,
	}
	// The first call of a turn can always show a page.
	if a.state.endsWithReply() && !sight.NoPDFs {
		sight.Tokens = max(sight.Tokens, protocol.PageTokens)
	}
	return sight
}

// A mediaDrop takes images and PDFs out of the conversation, and tells the model why.
type mediaDrop struct {
	Places []int  `json:"places"`
	Why    string `json:"why"`
	// detail is for people.
	detail string
}

func places(from, to int) (list []int) {
	for place := from; place < to; place++ {
		list = append(list, place)
	}
	return list
}

// fitMedia takes out what the present model would refuse. Of too many, it takes out the oldest until half the room
// is free, since each such change costs the cached prompt.
func (a *agent) fitMedia() {
	media, limit := mediaOf(a.state.Messages), a.mediaLimit()
	if a.isBlind() {
		a.dropMedia(mediaDrop{Places: places(0, len(media)), Why: "this model cannot see images or read PDFs"})
		return
	}
	if loadOf(media...).within(limit) {
		return
	}
	half := mediaLoad{count: limit.count / 2, bytes: limit.bytes / 2}
	seen := len(media) - len(unseenMedia(a.state.Messages))
	first := 0
	for first < seen && !loadOf(media[first:]...).within(half) || !loadOf(media[first:]...).within(limit) {
		first++
	}
	a.dropMedia(mediaDrop{Places: places(0, first), Why: "a request cannot hold so many. Read it again if you need it"})
}

// refusedMedia returns what to take out of a request that the provider has refused: what is new in it, or else all.
func (s *state) refusedMedia() *mediaDrop {
	all, unseen := len(mediaOf(s.Messages)), len(unseenMedia(s.Messages))
	return &mediaDrop{Places: places(all-cmp.Or(unseen, all), all), Why: "the model's provider refused it"}
}

func (a *agent) dropMedia(drop mediaDrop) {
	if len(drop.Places) == 0 {
		return
	}
	text := fmt.Sprintf("%d images or PDFs are no longer sent, and the model is told: %s", len(drop.Places), drop.Why)
	if drop.detail != "" {
		text += " (" + drop.detail + ")"
	}
	entry := protocol.Entry{Kind: protocol.EntryRecovery, Reason: protocol.ReasonMediaDropped, Text: text}
	a.record(entry, note{MediaDrop: &drop})
}

func (s *state) applyDrop(drop mediaDrop) {
	seen := len(mediaOf(s.Messages)) - len(unseenMedia(s.Messages))
	place := 0
	for i, message := range s.Messages {
		s.Messages[i].Media = nil
		for _, attachment := range message.Media {
			if slices.Contains(drop.Places, place) {
				s.Messages[i].Text += fmt.Sprintf("\n[%s is not shown: %s.]", attachment.Path, drop.Why)
			} else {
				s.Messages[i].Media = append(s.Messages[i].Media, attachment)
			}
			place++
		}
	}
	// What the model has seen is part of what its reasoning is bound to, and of the provider's count.
	if slices.ContainsFunc(drop.Places, func(place int) bool { return place < seen }) {
		s.endPause()
		s.Messages = provider.Unbound(s.Messages)
		s.Tokens, s.Counted = 0, 0
	}
}
