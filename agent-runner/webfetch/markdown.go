package webfetch

import (
	"net/url"
	"strings"

	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/strikethrough"
	"golang.org/x/net/html"
)

// convert returns a page as Markdown, with whole addresses in its links.
func convert(source string, address *url.URL) (string, error) {
	page, err := html.Parse(strings.NewReader(source))
	if err != nil {
		return "", err
	}
	// The converter takes the page's head out, so that is looked at first.
	links, note := linkBase(page, address), refreshNote(page)
	markdown := converter.NewConverter(converter.WithPlugins(
		base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(), strikethrough.NewStrikethroughPlugin()))
	addTables(markdown)
	markdown.Register.Renderer(renderPower, converter.PriorityStandard)
	text, err := markdown.ConvertNode(page, converter.WithDomain(links))
	return note + string(text), err
}

// linkBase returns the address from which a page's links start, without any password.
func linkBase(page *html.Node, address *url.URL) string {
	start := *address
	node := dom.FindFirstNode(page, isElement("base"))
	if node != nil {
		declared, err := address.Parse(dom.GetAttributeOr(node, "href", ""))
		if err == nil {
			start = *declared
		}
	}
	start.User = nil
	return start.String()
}

// refreshNote says where a page sends a browser. Such a page often has nothing else.
func refreshNote(page *html.Node) string {
	for _, node := range dom.FindAllNodes(page, isElement("meta")) {
		_, target, found := strings.Cut(dom.GetAttributeOr(node, "content", ""), "=")
		if found && strings.EqualFold(dom.GetAttributeOr(node, "http-equiv", ""), "refresh") {
			return "[The page sends a browser on to " + strings.Trim(target, `'" `) + "]\n"
		}
	}
	return ""
}

// renderPower marks raised text, where 10 to the 6th would otherwise become 106.
func renderPower(ctx converter.Context, out converter.Writer, node *html.Node) converter.RenderStatus {
	if !isElement("sup")(node) {
		return converter.RenderTryNext
	}
	_, _ = out.WriteString("^")
	ctx.RenderChildNodes(ctx, out, node)
	return converter.RenderSuccess
}
