package protocol

import "strings"

// ToolWebSearch is the tool that the provider carries out itself, during a model call.
const ToolWebSearch = "WebSearch"

// The media types of attachments, besides those of images.
const (
	TypePDF  = "application/pdf"
	TypeText = "text/plain"
)

// Attachment is a part of a tool's result that is kept in the store: an image, pages of a PDF, or long output.
type Attachment struct {
	// ID is that of a snapshot with one file.
	ID   string `json:"id"`
	Type string `json:"type"`
	Size int64  `json:"size"`
	// Path is the file in the Pod that it comes from.
	Path string `json:"path"`
	// Tokens is set for one that is sent to the model, and Pages too if that is a PDF. Any other is a copy of the file
	// at Path, which is put back if the model asks for it in another Pod.
	Tokens int `json:"tokens,omitempty"`
	Pages  int `json:"pages,omitempty"`
}

// ShortID is how people name an attachment.
func (a Attachment) ShortID() string { return Cut(strings.TrimPrefix(a.ID, StoredPrefix), 12) }

// Attachments returns the store of the lease's scope, as one that keeps what is added although no checkpoint names it.
func (s Session) Attachments() StoreClient { return StoreClient{s.Client, s.path("attachments")} }

const (
	// MaxImageTokens is the most that Claude spends on an image, which it scales down to fit.
	MaxImageTokens = 4784
	// PageTokens is a guess for a page of a PDF, which providers read both as text and as an image.
	PageTokens = 3000
)

// ImageTokens returns what an image costs: a token for each square of 28 pixels. That is Claude's own count, and
// somewhat more than that of OpenAI's models, whose squares have 32.
func ImageTokens(width, height int) int {
	const square = 28
	return ((width + square - 1) / square) * ((height + square - 1) / square)
}
