package manifest

import (
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	kubeyaml "sigs.k8s.io/yaml"

	"belay.dev/belay/internal/misread"
)

// meaning is what a place in an object makes of its value.
type meaning int

const (
	// asTyped is a field with a type of its own, such as a string or a boolean.
	asTyped meaning = iota
	// asText is an input or a variable, which an agent is handed as text whatever its type.
	asText
	// asData is a price, a quantity, a schema or a field of a request, where a number is meant as a number.
	asData
)

// place is where a value stands in an object.
type place struct {
	path    string
	meaning meaning
	// schema is nil where the CRD says nothing.
	schema *structural.Structural
}

func (p place) field(key string) place {
	inner := place{path: strings.TrimPrefix(p.path+"."+key, "."), meaning: p.meaning}
	if p.schema != nil {
		if property, ok := p.schema.Properties[key]; ok {
			inner.schema = &property
		} else if p.schema.AdditionalProperties != nil {
			inner.schema = p.schema.AdditionalProperties.Structural
		}
	}
	switch {
	case misread.IsText(p.path, key):
		inner.meaning = asText
	case inner.schema != nil && inner.schema.XPreserveUnknownFields:
		inner.meaning = asData
	}
	return inner
}

func (p place) item(index int) place {
	inner := place{path: fmt.Sprintf("%s[%d]", p.path, index), meaning: p.meaning}
	if p.schema != nil {
		inner.schema = p.schema.Items
	}
	return inner
}

func (p place) takesString() bool { return p.schema != nil && p.schema.Type == "string" }

// hasField reports whether a key names a field, which may be left empty. The CRD does not list those of metadata.
func (p place) hasField(key string) bool {
	if p.schema == nil || p.path == "metadata" {
		return p.path == "metadata"
	}
	_, ok := p.schema.Properties[key]
	return ok
}

// writtenCheck compares what a person wrote with what kubectl makes of it. Where they differ the file is refused, not
// corrected, so that it cannot mean one thing here and another to "kubectl apply".
type writtenCheck struct {
	withLines bool
	faults    []string
	// aliased has the nodes that an alias stands for.
	aliased map[*yaml.Node]bool
}

// checkWritten returns the places of a document where YAML changes the text.
func (d *Document) checkWritten(schema *structural.Structural) []string {
	c := &writtenCheck{withLines: !d.built, aliased: map[*yaml.Node]bool{}}
	c.findAliases(d.written)
	c.value(d.written, place{meaning: asTyped, schema: schema})
	return c.faults
}

func (c *writtenCheck) findAliases(node *yaml.Node) {
	if node.Kind == yaml.AliasNode {
		c.aliased[node.Alias] = true
	}
	for _, inner := range node.Content {
		c.findAliases(inner)
	}
}

func (c *writtenCheck) refuse(node *yaml.Node, at place, format string, args ...any) {
	fault := fmt.Sprintf(format, args...)
	if at.path != "" {
		fault = at.path + ": " + fault
	}
	if c.withLines && node.Line > 0 {
		fault = fmt.Sprintf("line %d: %s", node.Line, fault)
	}
	c.faults = append(c.faults, fault)
}

// value checks a node and all within it. kubectl has read the document first, and refuses aliases that loop or explode.
func (c *writtenCheck) value(node *yaml.Node, at place) {
	node = resolveAlias(node)
	switch node.Kind {
	case yaml.MappingNode:
		c.mapping(node, at)
	case yaml.SequenceNode:
		for i, item := range node.Content {
			c.value(item, at.item(i))
		}
	default:
		c.scalar(node, at)
		c.prose(node, at)
	}
}

func (c *writtenCheck) mapping(node *yaml.Node, at place) {
	seen := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := resolveAlias(pair[0])
		value := pair[1]
		if key.Tag == "!!merge" {
			c.merge(value, at, seen)
			continue
		}
		if seen[key.Value] {
			c.refuse(key, at, "the key %.63q is there twice, and YAML would drop the first; remove one", key.Value)
		}
		seen[key.Value] = true

		read, isString := reading(key)
		switch {
		case node.Style&yaml.FlowStyle != 0 && isEmpty(value) && !at.hasField(key.Value):
			c.refuse(key, at, "the key %.63q has no value; %s", key.Value, misread.CommaAdvice)
		case !isString && read != key.Value:
			c.refuse(key, at, "YAML reads the key %.63s as %s; quote it", key.Value, read)
		default:
			c.value(value, at.field(key.Value))
		}
	}
}

// merge checks what "<<" brings into a mapping. kubectl lets it overwrite the keys that come before it.
func (c *writtenCheck) merge(value *yaml.Node, at place, before map[string]bool) {
	merged := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		merged = value.Content
	}
	for _, node := range merged {
		for pair := range slices.Chunk(resolveAlias(node).Content, 2) {
			if before[pair[0].Value] {
				c.refuse(node, at, `kubectl lets "<<" overwrite %.63q, which comes before it; put "<<" first`,
					pair[0].Value)
			}
		}
		c.value(node, at)
	}
}

func (c *writtenCheck) scalar(node *yaml.Node, at place) {
	if node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!") {
		c.refuse(node, at, "YAML takes %.40s for a tag and drops it; quote the text", node.Tag)
		return
	}
	read, isString := reading(node)
	if isString {
		return
	}
	var changed bool
	switch {
	case read == "null" && at.schema != nil && at.meaning == asText:
		// The API server drops a null. That empties a variable, and leaves an input out altogether.
		isInput := strings.Contains(at.path, ".inputs.") || strings.HasSuffix(at.path, ".default")
		if isInput || !isEmpty(node) {
			c.refuse(node, at, `YAML reads this as no value; quote it, or write "" for empty text`)
		}
	case read == "null" && (at.meaning != asText || isEmpty(node)):
	case at.takesString():
		changed = true
	case at.meaning == asText, at.meaning == asData && (read == "true" || read == "false"):
		changed = read != node.Value && (at.meaning == asText || !strings.EqualFold(read, node.Value))
	case isAnotherNumber(node.Value, read):
		c.refuse(node, at, "YAML reads %.40s as the number %s; write it without leading zeros, or quote it",
			node.Value, read)
	}
	if changed {
		c.refuse(node, at, "YAML reads %.40s as %s; quote it", node.Value, describe(read))
	}
}

var (
	prosePath = regexp.MustCompile(`\.(description|instructions|subject|activeForm|answer\.text)$`)
	// hashWord fits "#12" and "#general", which unlike "# a remark" are more likely part of a sentence.
	hashWord = regexp.MustCompile(`^#[\pL\pN]`)
)

// prose refuses text that YAML drops a part of: the end of "Fix issue #12", or the start of "&co is good".
func (c *writtenCheck) prose(node *yaml.Node, at place) {
	isProse := at.meaning == asText || prosePath.MatchString(at.path)
	if !isProse || node.Style != 0 {
		return
	}
	if node.Anchor != "" && !c.aliased[node] {
		c.refuse(node, at, "YAML takes &%.40s for an anchor and drops it; quote the text", node.Anchor)
	}
	if hashWord.MatchString(node.LineComment) {
		c.refuse(node, at, `YAML takes %.40q for a comment; quote the text, or put a space after the "#" of a comment`,
			node.LineComment)
	}
}

func isEmpty(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Style == 0 && node.Value == ""
}

// reading returns the JSON that kubectl sends for a scalar, unless that is a string.
func reading(node *yaml.Node) (read string, isString bool) {
	isBare := node.Style == 0 || node.Style == yaml.TaggedStyle && node.Tag != "!!str"
	if node.Kind != yaml.ScalarNode || !isBare || strings.ContainsAny(node.Value, " \t\n") {
		return "", true
	}
	data, err := kubeyaml.YAMLToJSON([]byte("value: " + node.Value))
	// This decoding is the API server's, which rounds an integer of more than 64 bits.
	var document map[string]any
	if err != nil || utiljson.Unmarshal(data, &document) != nil {
		return "", true
	}
	if _, ok := document["value"].(string); ok {
		return "", true
	}
	data, err = json.Marshal(document["value"])
	return string(data), err != nil
}

func describe(read string) string {
	switch read {
	case "true", "false":
		return "the boolean " + read
	case "null":
		return "no value"
	}
	return "the number " + read
}

// isAnotherNumber reports whether decimal digits are read as another number, as 010 is read as 8.
func isAnotherNumber(written, read string) bool {
	meant, isDecimal := new(big.Int).SetString(strings.ReplaceAll(written, "_", ""), 10)
	return isDecimal && meant.String() != read
}
