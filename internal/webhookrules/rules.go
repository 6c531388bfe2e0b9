// Package webhookrules compiles and evaluates the CEL expressions of a webhook. The manager and
// "kubectl belay validate" both use it.
package webhookrules

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
	"google.golang.org/protobuf/types/known/structpb"

	"belay.dev/belay/api/v1alpha1"
)

const (
	// costLimit is what Kubernetes allows one validation rule.
	costLimit = 1_000_000
	// sizeLimit bounds each value on the way to a result, in values and in tens of bytes. The largest body fits.
	sizeLimit = 4_000_000
	// deepestValue and largestPattern are far beyond what a forge sends or a person writes.
	deepestValue   = 64
	largestPattern = 1000
)

// ErrTooCostly means that an evaluation was cut short.
var ErrTooCostly = errors.New("the expression is too costly for this payload")

// environment has CEL's standard functions and optional fields. The extensions are left out, since functions such as
// replace and join can fill the memory before their cost is known.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("body", cel.DynType),
		cel.Variable("headers", cel.MapType(cel.StringType, cel.StringType)),
		cel.OptionalTypes(),
		cel.CrossTypeNumericComparisons(true),
		cel.RegexProgramSizeLimit(largestPattern),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
	)
})

// Rules are a webhook's expressions, ready for use. They are safe for concurrent use.
type Rules struct {
	when   cel.Program
	inputs map[string]cel.Program
}

// Compile names the first expression that is at fault.
func Compile(webhook v1alpha1.Webhook) (*Rules, error) {
	when, result, err := compile(webhook.When)
	if err != nil {
		return nil, fmt.Errorf("when: %w", err)
	}
	if !result.IsAssignableType(cel.BoolType) {
		return nil, fmt.Errorf("when gives a %s, and must give true or false", result)
	}
	rules := &Rules{when: when, inputs: map[string]cel.Program{}}
	for _, name := range slices.Sorted(maps.Keys(webhook.InputsFrom)) {
		rules.inputs[name], _, err = compile(webhook.InputsFrom[name])
		if err != nil {
			return nil, fmt.Errorf("inputsFrom.%.63s: %w", name, err)
		}
	}
	return rules, nil
}

func compile(expression v1alpha1.Expression) (program cel.Program, result *cel.Type, err error) {
	env, err := environment()
	if err != nil {
		return nil, nil, err
	}
	checked, issues := env.Compile(string(expression))
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, nil, fmt.Errorf("%s, at line %d and column %d",
			first.Message, first.Location.Line(), first.Location.Column()+1)
	}
	sizes := types.NewSizeCalculator(
		types.SizeCalculatorMaxDepth(deepestValue), types.SizeCalculatorMaxTraversal(sizeLimit))
	program, err = env.Program(checked,
		cel.CostLimit(costLimit),
		cel.MemoryTracking(types.MemoryTrackerSizeCalculator(sizes)),
		cel.MemoryLimit(sizeLimit),
		cel.InterruptCheckFrequency(1),
	)
	return program, checked.OutputType(), err
}

func evaluate(ctx context.Context, program cel.Program, payload Payload) (ref.Val, error) {
	value, _, err := program.ContextEval(ctx, payload.variables)
	if _, overLimit := errors.AsType[interpreter.EvalCancelledError](err); overLimit || ctx.Err() != nil {
		return nil, ErrTooCostly
	}
	return value, err
}

// Objection says why when does not hold, or returns "" if it does. The only error is ErrTooCostly: a field that is
// missing merely means that the delivery is of another kind of event.
func (r *Rules) Objection(ctx context.Context, payload Payload) (string, error) {
	value, err := evaluate(ctx, r.when, payload)
	switch {
	case errors.Is(err, ErrTooCostly):
		return "", fmt.Errorf("when: %w", err)
	case err != nil:
		return fmt.Sprintf("when does not hold: %.200s", err), nil
	case value == types.True:
		return "", nil
	case value == types.False:
		return "when is false", nil
	}
	return fmt.Sprintf("when gives a %s, and not true or false", value.Type().TypeName()), nil
}

// Inputs returns the values of inputsFrom, without those that are null or absent.
func (r *Rules) Inputs(ctx context.Context, payload Payload) (map[string]string, error) {
	inputs := map[string]string{}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(r.inputs)) {
		value, err := evaluate(ctx, r.inputs[name], payload)
		if err == nil && present(value) != nil {
			inputs[name], err = asText(present(value))
		}
		size += len(inputs[name])
		if size > MaxBody {
			err = ErrTooCostly
		}
		if err != nil {
			return nil, fmt.Errorf("inputsFrom.%s: %w", name, err)
		}
	}
	return inputs, nil
}

// present unwraps an optional value. It returns nil for one that is absent or null.
func present(value ref.Val) ref.Val {
	optional, isOptional := value.(*types.Optional)
	switch {
	case isOptional && optional.HasValue():
		return present(optional.GetValue())
	case isOptional, value == types.NullValue:
		return nil
	}
	return value
}

func asText(value ref.Val) (string, error) {
	switch value.(type) {
	case types.String, types.Int, types.Uint, types.Timestamp, types.Duration:
		text, _ := value.ConvertToType(types.StringType).Value().(string)
		return text, nil
	}
	native, err := value.ConvertToNative(types.JSONValueType)
	if err != nil {
		return "", err
	}
	plain, _ := native.(*structpb.Value)
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(plain.AsInterface())
	return string(bytes.TrimSpace(text.Bytes())), err
}
