// Command reasons prints docs/reasons.md, from the constants of the API package whose folder it is given.
//
// Each block of constants named Reason... or JobReason... is a table, and the first sentence of its comment is the
// heading. A marker in that comment, such as +phase=Failed, names the second column and gives its value. The same
// marker on a constant changes the value for that row.
package main

import (
	"cmp"
	_ "embed"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// intro is the start of the page.
//
//go:embed intro.md
var intro string

// constantName matches the name of a reason's constant, and captures the reason.
var constantName = regexp.MustCompile(`\b(?:Job)?Reason([A-Z]\w+)`)

// marker matches a line of a comment such as +phase=Failed.
var marker = regexp.MustCompile(`(?m)^\+(phase|event|condition)=(.+)$`)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: reasons FOLDER")
	}
	paths, err := filepath.Glob(filepath.Join(os.Args[1], "*.go"))
	if err != nil {
		log.Fatal(err)
	}
	var ofTasks, ofJobs strings.Builder
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			log.Fatal(err)
		}
		for _, declaration := range file.Decls {
			block, ok := declaration.(*ast.GenDecl)
			if !ok || block.Tok != token.CONST {
				continue
			}
			name := block.Specs[0].(*ast.ValueSpec).Names[0].Name
			switch {
			case strings.HasPrefix(name, "Reason"):
				err = writeTable(&ofTasks, block)
			case strings.HasPrefix(name, "JobReason"):
				err = writeTable(&ofJobs, block)
			}
			if err != nil {
				log.Fatalf("%s: %v", path, err)
			}
		}
	}
	fmt.Print(intro, ofTasks.String(), ofJobs.String())
}

func writeTable(out *strings.Builder, block *ast.GenDecl) error {
	about := readComment(block.Doc)
	heading, more, _ := strings.Cut(about.text+" ", ". ")
	fmt.Fprintf(out, "\n## %s\n\n", capitalize(strings.TrimPrefix(heading, "The reasons of ")))
	if more != "" {
		fmt.Fprintf(out, "%s\n\n", markUp(strings.TrimSpace(more)))
	}
	fmt.Fprintf(out, "| Reason | %s | Meaning |\n|---|---|---|\n", capitalize(about.column))
	for _, spec := range block.Specs {
		constant := spec.(*ast.ValueSpec)
		name := constant.Names[0].Name
		own := readComment(constant.Doc)
		meaning, documented := strings.CutPrefix(own.text, name+" ")
		if !documented || about.column == "" {
			return fmt.Errorf("%s needs a comment that starts with its name, in a block with a marker such as "+
				"+phase=Failed", name)
		}
		meaning = strings.TrimPrefix(strings.TrimPrefix(meaning, "means that "), "is ")
		reason := strings.Trim(constant.Values[0].(*ast.BasicLit).Value, `"`)
		fmt.Fprintf(out, "| `%s` | %s | %s |\n", reason, cmp.Or(own.value, about.value), capitalize(markUp(meaning)))
	}
	return nil
}

// comment is a doc comment on one line, apart from its marker.
type comment struct{ text, column, value string }

func readComment(doc *ast.CommentGroup) comment {
	words := strings.Fields(marker.ReplaceAllString(doc.Text(), ""))
	c := comment{text: strings.Join(words, " ")}
	match := marker.FindStringSubmatch(doc.Text())
	if match != nil {
		c.column, c.value = match[1], match[2]
	}
	return c
}

// fieldName matches a field of the API that is written as a path or in camel case, such as spec.suspend or maxTurns.
var fieldName = regexp.MustCompile(`\b[a-z]+(\.[a-z]+|[A-Z][a-z]+)+\b`)

// markUp sets the reasons and the fields in a text as code.
func markUp(text string) string {
	return constantName.ReplaceAllString(fieldName.ReplaceAllString(text, "`$0`"), "`$1`")
}

func capitalize(text string) string {
	if text == "" {
		return ""
	}
	return strings.ToUpper(text[:1]) + text[1:]
}
