package scripted_test

import (
	"context"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"belay.dev/belay/test/scripted"
)

var _ = Describe("A tool turn through the official SDK, streamed and then not", func() {
	var server *scripted.Server
	serve := func(thinking string) {
		first := scripted.Use("Bash", scripted.Args{"command": "date"})
		first.Text, first.Thinking = "Let me look. 你好", thinking
		server = start(scripted.Turns(first, scripted.Say("Done.")), scripted.Options{Key: "key", NoSDKRetries: true})
	}
	openAI := func() *openai.Client {
		return new(openai.NewClient(openaioption.WithBaseURL(server.BaseURL(scripted.OpenAIChat)), openaioption.WithAPIKey("key")))
	}

	AfterEach(func() {
		second := server.Calls()[1]
		Expect(second.RunID).To(Equal("run"))
		Expect(second.Messages[1].Text).To(Equal("Let me look. 你好"))
		Expect(second.Messages[1].ToolCalls).To(ConsistOf(HaveField("Input", `{"command":"date"}`)))
		Expect(second.Result()).To(Equal("today"))
	})

	It("works on Anthropic Messages, where thinking is bound to its prefix", func(ctx context.Context) {
		serve("Hmm.")
		client := anthropic.NewClient(anthropicoption.WithBaseURL(server.URL), anthropicoption.WithAPIKey("key"))
		params := anthropic.MessageNewParams{
			Model: "m", MaxTokens: 100, Metadata: anthropic.MetadataParam{UserID: anthropic.String("run")},
			Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Go."))},
		}
		var message anthropic.Message
		stream := client.Messages.NewStreaming(ctx, params)
		for stream.Next() {
			Expect(message.Accumulate(stream.Current())).To(Succeed())
		}
		Expect(stream.Err()).NotTo(HaveOccurred())
		Expect(message.StopReason).To(Equal(anthropic.StopReasonToolUse))

		params.Messages = append(params.Messages, message.ToParam(),
			anthropic.NewUserMessage(anthropic.NewToolResultBlock(message.Content[2].ID, "today", false)))
		last, err := client.Messages.New(ctx, params)
		Expect(err).NotTo(HaveOccurred())
		Expect(last.Content[0].Text).To(Equal("Done."))

		params.System = []anthropic.TextBlockParam{{Text: "Another system prompt."}}
		_, err = client.Messages.New(ctx, params)
		Expect(err).To(MatchError(ContainSubstring("bound to a different conversation")))
	})

	It("works on Chat Completions", func(ctx context.Context) {
		serve("")
		params := openai.ChatCompletionNewParams{
			Model: "m", User: openai.String("run"), Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Go.")},
		}
		var whole openai.ChatCompletionAccumulator
		stream := openAI().Chat.Completions.NewStreaming(ctx, params)
		for stream.Next() {
			Expect(whole.AddChunk(stream.Current())).To(BeTrue())
		}
		Expect(stream.Err()).NotTo(HaveOccurred())
		message := whole.Choices[0].Message

		params.Messages = append(params.Messages, message.ToParam(), openai.ToolMessage("today", message.ToolCalls[0].ID))
		last, err := openAI().Chat.Completions.New(ctx, params)
		Expect(err).NotTo(HaveOccurred())
		Expect(last.Choices[0].Message.Content).To(Equal("Done."))
	})

	It("works on Responses", func(ctx context.Context) {
		serve("Hmm.")
		params := responses.ResponseNewParams{Model: "m", PromptCacheKey: openai.String("run")}
		input := responses.ResponseInputParam{responses.ResponseInputItemParamOfMessage("Go.", "user")}
		params.Input.OfInputItemList = input
		var output []responses.ResponseOutputItemUnion
		stream := openAI().Responses.NewStreaming(ctx, params)
		for stream.Next() {
			if event := stream.Current(); event.Type == "response.output_item.done" {
				output = append(output, event.Item)
			}
		}
		Expect(stream.Err()).NotTo(HaveOccurred())
		Expect(output).To(HaveLen(3))

		params.Input.OfInputItemList = append(input,
			responses.ResponseInputItemUnionParam{OfReasoning: new(output[0].AsReasoning().ToParam())},
			responses.ResponseInputItemUnionParam{OfOutputMessage: new(output[1].AsMessage().ToParam())},
			responses.ResponseInputItemUnionParam{OfFunctionCall: new(output[2].AsFunctionCall().ToParam())})
		last, err := openAI().Responses.New(ctx, params, openaioption.WithJSONSet("input.-1",
			map[string]string{"type": "function_call_output", "call_id": output[2].CallID, "output": "today"}))
		Expect(err).NotTo(HaveOccurred())
		Expect(last.OutputText()).To(Equal("Done."))
	})
})
