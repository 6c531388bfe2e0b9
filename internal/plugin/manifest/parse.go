package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"
)

// parse reads a source twice: as kubectl does, and as the tree of what was written.
func (s source) parse() ([]*Document, error) {
	if !utf8.Valid(s.text) {
		return nil, fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", s.name)
	}
	infos, err := resource.NewLocalBuilder().Unstructured().ContinueOnError().
		Stream(bytes.NewReader(s.text), s.name).Flatten().Do().Infos()
	if err != nil {
		return nil, err
	}
	trees, isJSON := jsonTrees(s.text)
	if !isJSON {
		trees, err = yamlTrees(s.text)
		if err != nil {
			return nil, fmt.Errorf("error parsing %s: %w", s.name, err)
		}
	}
	trees = objectsIn(trees)
	if len(trees) != len(infos) {
		return nil, fmt.Errorf(`%s holds %d objects, but kubectl would read %d; put "---" on a line between objects, `+
			"and end lines with a line feed", s.name, len(trees), len(infos))
	}
	var documents []*Document
	for i, info := range infos {
		raw := info.Object.(*unstructured.Unstructured)
		documents = append(documents, &Document{Source: s.name, Raw: raw, written: trees[i], built: s.built})
	}
	return documents, nil
}

func yamlTrees(text []byte) (trees []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	marks := exclamationMarks(text)
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return trees, nil
		}
		if err != nil {
			return nil, err
		}
		restoreBareTags(&document, marks)
		trees = append(trees, document.Content...)
	}
}

// position is a line and a column, counted from 1 as the YAML parser does.
type position struct{ line, column int }

func exclamationMarks(text []byte) map[position]bool {
	marks := map[position]bool{}
	at := position{line: 1}
	for _, character := range string(text) {
		at.column++
		switch character {
		case '!':
			marks[at] = true
		case '\n':
			at = position{line: at.line + 1}
		}
	}
	return marks
}

// restoreBareTags puts back the tag "!", of which the parser keeps no trace. Without it, "when: ! body.draft" would
// mean its opposite unnoticed.
func restoreBareTags(node *yaml.Node, marks map[position]bool) {
	isPlainText := node.Kind == yaml.ScalarNode && node.Style == 0 && node.Value != ""
	if isPlainText && marks[position{node.Line, node.Column}] {
		node.Tag, node.Style = "!", yaml.TaggedStyle
	}
	for _, inner := range node.Content {
		restoreBareTags(inner, marks)
	}
}

// jsonTrees reads JSON, of which a YAML parser refuses some: several values in a row, and escaped emoji.
func jsonTrees(text []byte) (trees []*yaml.Node, isJSON bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	for {
		var value any
		if err := decoder.Decode(&value); err != nil {
			return trees, errors.Is(err, io.EOF)
		}
		trees = append(trees, jsonTree(value))
	}
}

func jsonTree(value any) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch value := value.(type) {
	case map[string]any:
		node.Kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(value)) {
			node.Content = append(node.Content, jsonTree(key), jsonTree(value[key]))
		}
	case []any:
		node.Kind = yaml.SequenceNode
		for _, item := range value {
			node.Content = append(node.Content, jsonTree(item))
		}
	case string:
		node.Style = yaml.DoubleQuotedStyle
		node.Value = value
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(value)
	}
	return node
}

// objectsIn leaves out empty documents, and puts the items of a List in its place, as kubectl does.
func objectsIn(trees []*yaml.Node) (objects []*yaml.Node) {
	for _, tree := range trees {
		tree = resolveAlias(tree)
		if tree.Kind != yaml.MappingNode {
			continue
		}
		found := []*yaml.Node{tree}
		for pair := range slices.Chunk(tree.Content, 2) {
			if pair[0].Value == "items" {
				found = objectsIn(resolveAlias(pair[1]).Content)
			}
		}
		objects = append(objects, found...)
	}
	return objects
}

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
