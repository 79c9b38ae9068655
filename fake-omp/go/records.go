package ompkit

import "testing"

// Call is one start of omp.
type Call struct {
	// Args are its arguments, without the program's name. The value of --api-key is redacted.
	Args []string
	Cwd  string
	Pid  int
	// Env has its variables. A secret is "[redacted]", unless the test's environment has the same value.
	Env map[string]string
	// IsProbe says that it ran no session: it was --version, --help or a subcommand.
	IsProbe bool `json:"is_probe"`
	// Stdin is what it read in print mode.
	Stdin string
	// Commands are the lines of its stdin in RPC or ACP mode, parsed.
	Commands []any
	// Prompts are what it was asked: on stdin, as arguments or in commands.
	Prompts        []string
	Stdout, Stderr string
}

// RequestHead is what every player knows of a [Request].
type RequestHead struct {
	// Model is written as provider/id.
	Model, API string
	// Purpose is "turn", "retry", "summary", "title" or "other".
	Purpose string
	// Subagent is the id of the subagent that made it, or else empty.
	Subagent string
}

// Request is one of omp's to the model. Reading a part that the fake does not know fails the test.
type Request struct {
	RequestHead
	given givenRequest
	t     testing.TB
}

type givenRequest struct {
	Known struct {
		RequestHead
		System   string
		Messages []Message
		Tools    []OfferedTool
		Raw      Table
	}
	Unknown map[string]string
}

// System is the system prompt.
func (r Request) System() string {
	r.t.Helper()
	return part(r, "system", r.given.Known.System)
}

// Messages are the thread, less omp's note of the day and the folder.
func (r Request) Messages() []Message {
	r.t.Helper()
	return part(r, "messages", r.given.Known.Messages)
}

// Tools are those that the model is offered.
func (r Request) Tools() []OfferedTool {
	r.t.Helper()
	return part(r, "tools", r.given.Known.Tools)
}

// Raw is the body, in the API's own form.
func (r Request) Raw() Table {
	r.t.Helper()
	return part(r, "raw", r.given.Known.Raw)
}

func part[Part any](r Request, name string, value Part) Part {
	r.t.Helper()
	if advice, isUnknown := r.given.Unknown[name]; isUnknown {
		r.t.Fatal(advice)
	}
	return value
}

// Message is one of a thread. What omp or an extension adds is the user's.
type Message struct {
	// Role is "user", "assistant" or "tool".
	Role, Text string
	// Images are each a data: URL.
	Images    []string
	ToolCalls []ModelCall `json:"tool_calls"`
	// Tool is the name of the tool whose result it is.
	Tool       string
	ToolCallID string `json:"tool_call_id"`
}

// ModelCall is a call that the model has made, as omp sends it back.
type ModelCall struct {
	ID, Name string
	Args     any
}

// OfferedTool is a tool that the model may call.
type OfferedTool struct {
	Name, Description string
	// Parameters is the JSON Schema of its arguments.
	Parameters Table
}

// Transcript is what came of [FakeOmp.Converse].
type Transcript struct {
	// Answer is the last assistant text block that is not blank.
	Answer    string
	ToolCalls []ToolCall `json:"tool_calls"`
	// Notices are the text of each notification, and what omp's own slash commands printed.
	Notices []string
	Dialogs []Dialog
	Errors  []ExtensionError
	// Frames are all that omp sent.
	Frames []Table
}

// ToolCall is a call with its outcome.
type ToolCall struct {
	Name, Result  string
	Args, Details any
	// IsError says that it failed, or was blocked or denied.
	IsError bool `json:"is_error"`
}

// Dialog is a question to the user.
type Dialog struct {
	// Method is "select", "confirm", "input" or "editor".
	Method, Title, Message string
	Options                []string
}

// ExtensionError is an extension that failed at "load", or a handler that threw at another event.
type ExtensionError struct {
	Extension, Event, Message string
}
