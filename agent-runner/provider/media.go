package provider

import (
	"encoding/base64"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"belay.dev/belay/internal/protocol"
)

// Contents has the bytes of the images and PDFs of a request, by their IDs.
type Contents map[string][]byte

// messagesSource is the content of an image or a document on the Messages API.
type messagesSource struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

func (c Contents) messagesBlock(a protocol.Attachment) messagesBlock {
	block := messagesBlock{Type: "image", Source: &messagesSource{Type: "base64", MediaType: a.Type, Data: c[a.ID]}}
	if a.Type == protocol.TypePDF {
		block.Type = "document"
	}
	return block
}

// inlineFile is a PDF as both of OpenAI's APIs spell it.
type inlineFile struct {
	Name string `json:"filename,omitempty"`
	Data string `json:"file_data,omitempty"`
}

// inlineFile gives the name the ending by which OpenAI tells a PDF.
func (c Contents) inlineFile(a protocol.Attachment) inlineFile {
	name := strings.TrimSuffix(path.Base(a.Path), path.Ext(a.Path))
	return inlineFile{Name: protocol.Cut(name, 100) + ".pdf", Data: c.dataURL(a)}
}

func (c Contents) dataURL(a protocol.Attachment) string {
	return "data:" + a.Type + ";base64," + base64.StdEncoding.EncodeToString(c[a.ID])
}

type responsesPart struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	ImageURL string `json:"image_url,omitempty"`
	Detail   string `json:"detail,omitempty"`
	inlineFile
}

// responsesOutput returns a result as a string or, if it has more than text, as a list of parts.
func (c Contents) responsesOutput(result Message) json.RawMessage {
	if len(result.Media) == 0 {
		return marshal(resultText(result))
	}
	parts := []responsesPart{{Type: "input_text", Text: resultText(result)}}
	for _, a := range result.Media {
		if a.Type == protocol.TypePDF {
			parts = append(parts, responsesPart{Type: "input_file", inlineFile: c.inlineFile(a)})
		} else {
			parts = append(parts, responsesPart{Type: "input_image", ImageURL: c.dataURL(a), Detail: "auto"})
		}
	}
	return marshal(parts)
}

type chatPart struct {
	Type  string `json:"type"`
	Text  string `json:"text,omitempty"`
	Image struct {
		URL string `json:"url"`
	} `json:"image_url,omitzero"`
	File inlineFile `json:"file,omitzero"`
}

// chatParts returns an image or a PDF with a line that says which result it belongs to.
func (c Contents) chatParts(a protocol.Attachment) []chatPart {
	label := chatPart{Type: "text", Text: "A tool has returned this as " + a.Path + ". It is not from the user."}
	if a.Type == protocol.TypePDF {
		return []chatPart{label, {Type: "file", File: c.inlineFile(a)}}
	}
	part := chatPart{Type: "image_url"}
	part.Image.URL = c.dataURL(a)
	return []chatPart{label, part}
}

// chatContent is a string on the wire, unless it has parts. Its text then comes after those.
type chatContent struct {
	parts []chatPart
	text  string
}

// MarshalJSON implements json.Marshaler.
func (c chatContent) MarshalJSON() ([]byte, error) {
	switch {
	case len(c.parts) == 0:
		return json.Marshal(c.text)
	case blank(c.text):
		return json.Marshal(c.parts)
	}
	return json.Marshal(append(slices.Clip(c.parts), chatPart{Type: "text", Text: strings.TrimSpace(c.text)}))
}
