package webfetch

import (
	"slices"
	"strconv"

	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
)

// maxCells bounds the tables of a page. The library fills in each cell that a span covers or a row lacks, so a few
// bytes of HTML could take all of the Pod's memory.
const maxCells = 500_000

// addTables has a converter write tables as Markdown. One that Markdown cannot hold gets a line for each cell.
func addTables(to *converter.Converter) {
	to.Register.Plugin(table.NewTablePlugin(table.WithNewlineBehavior(table.NewlineBehaviorPreserve),
		table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal)))
	to.Register.PreRenderer(markLargeTables, converter.PriorityLate)
	to.Register.Renderer(renderCell, converter.PriorityStandard)
}

// renderCell keeps cells apart, where 1 and 2 would otherwise become 12.
func renderCell(ctx converter.Context, out converter.Writer, node *html.Node) converter.RenderStatus {
	if !isElement("td", "th")(node) {
		return converter.RenderTryNext
	}
	ctx.RenderChildNodes(ctx, out, node)
	_, _ = out.WriteString("\n")
	return converter.RenderSuccess
}

// markLargeTables gives the tables past the limit the role for which the library makes no grid.
func markLargeTables(_ converter.Context, page *html.Node) {
	left := maxCells
	for _, node := range dom.FindAllNodes(page, isElement("table")) {
		// The library makes no grid of a table that holds another.
		if dom.FindFirstNode(node, isElement("table")) != nil {
			continue
		}
		left -= cellsOf(node, left)
		if left < 0 {
			node.Attr = []html.Attribute{{Key: "role", Val: "presentation"}}
		}
	}
}

// cellsOf returns the size of a table's grid, or some number above most.
func cellsOf(node *html.Node, most int) int {
	widths := map[int]int{}
	rows := dom.FindAllNodes(node, isElement("tr"))
	height, widest := len(rows), 0
	for y, row := range rows {
		for _, cell := range dom.FindAllNodes(row, isElement("td", "th")) {
			across, down := span(cell, "colspan"), span(cell, "rowspan")
			height = max(height, y+down)
			for covered := range down {
				widths[y+covered] += across
				widest = max(widest, widths[y+covered])
				if height*widest > most {
					return height * widest
				}
			}
		}
	}
	return height * widest
}

func span(cell *html.Node, attribute string) int {
	count, _ := strconv.Atoi(dom.GetAttributeOr(cell, attribute, ""))
	return min(max(count, 1), maxCells+1)
}

func isElement(names ...string) func(*html.Node) bool {
	return func(node *html.Node) bool { return slices.Contains(names, dom.NodeName(node)) }
}
