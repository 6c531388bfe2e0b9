package scripted

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	_ "image/gif"  // This registers the format.
	_ "image/jpeg" // This registers the format.
	_ "image/png"  // This registers the format.
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	_ "golang.org/x/image/webp" // This registers the format.
)

// Media is an image or a PDF in a request.
type Media struct {
	Type    string
	Content []byte
	// An image has a Width and a Height, and a PDF has Pages.
	Width, Height, Pages int
}

// The limits in Anthropic's guides to vision and to PDFs, for a window of 200,000 tokens, and OpenAI's on an image.
const (
	anthropicImageBytes = 5 << 20
	anthropicEdge       = 8000
	anthropicManyImages = 20
	anthropicManyEdge   = 2000
	anthropicMedia      = 100
	openAIImageBytes    = 20 << 20
	openAIPatches       = 30000

	tokensPerPage = 2300
	typePDF       = "application/pdf"
)

var pdfPage = regexp.MustCompile(`/Type\s*/Page[^s]`)

func (m Media) patches(edge int) int {
	return ((m.Width + edge - 1) / edge) * ((m.Height + edge - 1) / edge)
}

// addContent adds the images and PDFs in a list of parts of any API, or says what is wrong with one.
func (r *Request) addContent(content gjson.Result) *Error {
	if !content.IsArray() {
		return nil
	}
	for _, part := range content.Array() {
		if err := r.addPart(part.Map()); err != nil {
			return err
		}
	}
	return nil
}

func (r *Request) addPart(part map[string]gjson.Result) *Error {
	switch part["type"].Str {
	case "image", "document":
		source := part["source"].Map()
		if source["type"].Str != "base64" {
			return nil
		}
		if (part["type"].Str == "document") != (source["media_type"].Str == typePDF) {
			return invalid("source.base64.media_type: Input is not a type that this block takes")
		}
		return r.addMedia(source["media_type"].Str, source["data"].Str)
	case "input_image":
		return r.addDataURL(part["image_url"].Str)
	case "image_url":
		return r.addDataURL(part["image_url"].Get("url").Str)
	case "input_file":
		return r.addFile(part)
	case "file":
		return r.addFile(part["file"].Map())
	}
	return nil
}

func (r *Request) addFile(file map[string]gjson.Result) *Error {
	if file["filename"].Str == "" {
		return invalid("Missing required parameter: 'filename'.").withCode("missing_required_parameter")
	}
	return r.addDataURL(file["file_data"].Str)
}

func (r *Request) addDataURL(url string) *Error {
	kind, data, isBase64 := strings.Cut(url, ";base64,")
	kind, isData := strings.CutPrefix(kind, "data:")
	if !isBase64 || !isData {
		return invalid("Expected a base64-encoded data URL with a MIME type.").withCode("invalid_value")
	}
	return r.addMedia(kind, data)
}

func (r *Request) addMedia(kind, data string) *Error {
	content, err := base64.StdEncoding.DecodeString(data)
	if err != nil || len(content) == 0 {
		return invalid("invalid base64 data")
	}
	m := Media{Type: kind, Content: content}
	if kind == typePDF {
		m.Pages = len(pdfPage.FindAllIndex(content, -1))
		switch {
		case !bytes.HasPrefix(content, []byte("%PDF-")) || !bytes.Contains(content, []byte("%%EOF")):
			return invalid("The PDF specified was not valid.")
		case bytes.Contains(content, []byte("/Encrypt")):
			return invalid("The PDF specified is password protected.")
		}
		r.Media, r.size = append(r.Media, m), r.size+m.Pages*tokensPerPage*bytesPerToken
		return nil
	}
	header, format, err := image.DecodeConfig(bytes.NewReader(content))
	m.Width, m.Height = header.Width, header.Height
	switch {
	case err != nil:
		return invalid("Could not process image")
	case kind != "image/"+format:
		return invalid("Image does not match the provided media type %s", kind)
	case r.API == Anthropic && len(data) > anthropicImageBytes:
		return invalid("image exceeds 5 MB maximum: %d bytes > %d bytes", len(data), anthropicImageBytes)
	case len(content) > openAIImageBytes || r.API != Anthropic && m.patches(32) > openAIPatches:
		return invalid("The image is too large.").withCode("invalid_value")
	}
	tokens := m.patches(32)
	if r.API == Anthropic {
		tokens = m.patches(28)
	}
	r.Media, r.size = append(r.Media, m), r.size+tokens*bytesPerToken
	return nil
}

// checkAnthropicMedia applies the limits that depend on the whole request.
func (r *Request) checkAnthropicMedia() *Error {
	images, pages, longest := 0, 0, 0
	for _, m := range r.Media {
		pages, longest = pages+m.Pages, max(longest, m.Width, m.Height)
		if m.Type != typePDF {
			images++
		}
	}
	const tooLarge = "At least one of the image dimensions exceed max allowed size"
	switch {
	case images+pages > anthropicMedia:
		return invalid("Too much media: %d document pages + %d images > %d", pages, images, anthropicMedia)
	case longest > anthropicEdge:
		return invalid("%s: %d pixels", tooLarge, anthropicEdge)
	case images > anthropicManyImages && longest > anthropicManyEdge:
		return invalid("%s for many-image requests: %d pixels", tooLarge, anthropicManyEdge)
	}
	return nil
}

// checkMedia refuses what the model cannot see, in the words of llama.cpp and of vLLM.
func (o Options) checkMedia(req *Request) *Error {
	switch {
	case o.TextOnly && len(req.Media) > 0:
		return &Error{Status: http.StatusInternalServerError,
			Message: "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"}
	case o.MaxImages > 0 && len(req.Media) > o.MaxImages:
		return &Error{Status: http.StatusBadRequest,
			Message: fmt.Sprintf("At most %d image(s) may be provided in one prompt.", o.MaxImages)}
	}
	return nil
}
