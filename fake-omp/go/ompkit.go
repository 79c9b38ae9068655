// Package ompkit gives a test its own omp (oh-my-pi), which needs no model, key or network.
//
// Each step is one run of `ompkit fixture`, which holds all the logic, so the program ompkit must be on
// PATH.
package ompkit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// release is the ompkit that this module speaks to.
const release = "0.2.0"

// What is there before any test has run is the user's, and is kept from omp.
var start = func() Table {
	variables := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	cwd, _ := os.Getwd()
	return Table{"pid": os.Getpid(), "cwd": cwd, "variables": variables}
}()

// Table is a table of the scenario format, such as a reply.
type Table = map[string]any

// Options says what a [FakeOmp] plays.
type Options struct {
	// Replies are the model's, in order. Each is a [Table], or a string for a reply of that text.
	Replies []any `json:"replies,omitempty"`
	// Keys are a scenario's other keys, such as api, settings or child.
	Keys Table `json:"table,omitempty"`
	// Scenario is a built-in name or a file, in place of Replies.
	Scenario string `json:"scenario,omitempty"`
	// Recording is a recording, or a folder of them, in place of Replies.
	Recording string `json:"recording,omitempty"`
	// Faults are names from `ompkit scenarios --faults`, or files with a [fault] table.
	Faults []string `json:"faults,omitempty"`
	// Version is the release of omp to behave as. The default is the newest that the fake knows.
	Version string `json:"version,omitempty"`
	// Workspaces are folders in which write and edit calls change files, as they do in t.TempDir().
	Workspaces []string `json:"workspaces,omitempty"`
	// AllowUnused lets the test pass with replies left unused.
	AllowUnused bool `json:"allow_unused"`
	// FakeOnly keeps the test off real omp.
	FakeOnly bool `json:"fake_only"`
	// RealOnly always runs the test on real omp, which is installed on first use.
	RealOnly bool `json:"real_only"`
}

// FakeOmp is a program named omp for one test. Its methods fail that test if they cannot do their work.
type FakeOmp struct {
	// Path is the program. It needs no variable, so the code under test may clear its environment.
	Path string
	// Home is the folder that stands for ~/.omp.
	Home string
	// Player is what answers its calls: "fake", "real" or "replay".
	Player string

	t       testing.TB
	program string
	ending  sync.Once
}

// Start makes the program. It skips a test that only the fake can play, if the suite is on real omp.
//
// The test's cleanup removes it, and fails the test if a reply was left unused or a call could not be
// played. A test that has failed is shown the calls.
func Start(t testing.TB, options Options) *FakeOmp {
	t.Helper()
	program, err := exec.LookPath("ompkit")
	if err != nil {
		t.Fatalf("%v; install it with `cargo install --locked --path .` in ompkit's checkout", err)
	}
	script := struct {
		Options
		Language string `json:"language"`
		Test     string `json:"test"`
	}{options, "go", t.Name()}
	var made struct{ Path, Home, Player, Skipped string }
	if err := request(program, Table{"start": []any{script, start}}, &made); err != nil {
		t.Fatal(err)
	}
	omp := &FakeOmp{Path: made.Path, Home: made.Home, Player: made.Player, t: t, program: program}
	t.Cleanup(omp.cleanUp)
	if made.Skipped != "" {
		t.Skip(strings.TrimPrefix(made.Skipped, "skipped: "))
	}
	return omp
}

// Env is this process's environment, with this omp first on PATH.
func (omp *FakeOmp) Env() []string {
	return append(os.Environ(), "PATH="+omp.SearchPath())
}

// SearchPath is a value for PATH on which this omp comes first, as for t.Setenv.
func (omp *FakeOmp) SearchPath() string {
	return filepath.Dir(omp.Path) + string(os.PathListSeparator) + os.Getenv("PATH")
}

// Calls are those so far, in order. One in print mode counts once it has read its stdin.
func (omp *FakeOmp) Calls() []Call {
	omp.t.Helper()
	return step[[]Call](omp, "calls")
}

// Launches are the calls that ran a session, in any mode.
func (omp *FakeOmp) Launches() []Call {
	omp.t.Helper()
	return step[[]Call](omp, "launches")
}

// Probes are the other calls: --version, --help and subcommands.
func (omp *FakeOmp) Probes() []Call {
	omp.t.Helper()
	return step[[]Call](omp, "probes")
}

// Prompts are those of all the calls.
func (omp *FakeOmp) Prompts() (prompts []string) {
	omp.t.Helper()
	if err := omp.on("prompts", &prompts); err != nil {
		omp.t.Fatal(err)
	}
	return prompts
}

// Requests are what the main agent has sent to the model so far: one for each reply.
func (omp *FakeOmp) Requests() []Request {
	omp.t.Helper()
	return omp.requests(Table{"requests": nil})
}

// RequestsOf is the same for the subagent with this id.
func (omp *FakeOmp) RequestsOf(subagent string) []Request {
	omp.t.Helper()
	return omp.requests(Table{"requests": subagent})
}

// SideRequests are those that took no reply, such as summaries and titles. They need real omp.
func (omp *FakeOmp) SideRequests() []Request {
	omp.t.Helper()
	return omp.requests("side_requests")
}

func (omp *FakeOmp) requests(which any) (requests []Request) {
	omp.t.Helper()
	for _, given := range step[[]givenRequest](omp, which) {
		requests = append(requests, Request{given.Known.RequestHead, given, omp.t})
	}
	return requests
}

// Converse starts omp in RPC mode, plays the steps as its client, and ends it.
func (omp *FakeOmp) Converse(conversation Conversation) Transcript {
	omp.t.Helper()
	// `go test` runs a cached test again only for files that the test process has looked at.
	for _, extension := range conversation.Extensions {
		_ = filepath.Walk(extension, skipPackages)
	}
	plan := struct {
		Conversation
		Seconds float64 `json:"seconds,omitempty"`
	}{conversation, conversation.Timeout.Seconds()}
	return step[Transcript](omp, Table{"converse": plan})
}

func skipPackages(path string, _ os.FileInfo, _ error) error {
	if filepath.Base(path) == "node_modules" {
		return filepath.SkipDir
	}
	return nil
}

// WaitUntilHeld blocks until a reply with this hold waits, for up to a minute.
func (omp *FakeOmp) WaitUntilHeld(gate string) {
	omp.t.Helper()
	step[any](omp, Table{"wait_until_held": Table{"gate": gate}})
}

// Release opens the gate for good, whether or not a reply has reached it.
func (omp *FakeOmp) Release(gate string) {
	omp.t.Helper()
	step[any](omp, Table{"release": gate})
}

// Report tells a person what each call was asked, and the end of what it printed.
func (omp *FakeOmp) Report() string {
	omp.t.Helper()
	return step[string](omp, "report")
}

// Finish cleans up early, and gives the verdict in place of failing the test.
func (omp *FakeOmp) Finish() error {
	return omp.end("finish", nil)
}

func (omp *FakeOmp) cleanUp() {
	omp.t.Helper()
	lastStep, report := "finish", ""
	if omp.t.Failed() || omp.t.Skipped() {
		lastStep = "abandon"
	}
	if err := omp.end(lastStep, &report); err != nil {
		omp.t.Error(err)
	} else if omp.t.Failed() && report != "" {
		omp.t.Log(report)
	}
}

func (omp *FakeOmp) end(lastStep string, answer any) (err error) {
	omp.ending.Do(func() { err = omp.on(lastStep, answer) })
	return err
}

func (omp *FakeOmp) on(step, answer any) error {
	return request(omp.program, Table{"on": []any{omp.Path, step}}, answer)
}

func step[Answer any](omp *FakeOmp, step any) (answer Answer) {
	omp.t.Helper()
	if err := omp.on(step, &answer); err != nil {
		omp.t.Fatal(err)
	}
	return answer
}

func request(program string, body, answer any) error {
	input, err := json.Marshal(body)
	if err != nil {
		return err
	}
	command := exec.Command(program, "fixture", release)
	command.Stdin, command.Stderr = bytes.NewReader(input), os.Stderr
	printed, err := command.Output()
	switch {
	case err != nil && len(printed) > 0:
		return errors.New(strings.TrimSpace(string(printed)))
	case err != nil:
		return fmt.Errorf("%s failed, and has said why on stderr: %w", program, err)
	case answer == nil:
		return nil
	}
	return json.Unmarshal(printed, answer)
}

// Conversation is one that the fixture holds itself, as the test of an extension needs.
type Conversation struct {
	// Steps are each a prompt or a slash command, or a [Table] that is a step of the scenario format.
	Steps []any `json:"steps,omitempty"`
	// Extensions are the files or folders to load.
	Extensions []string `json:"extensions,omitempty"`
	// Answers are for the dialogs, in order: a bool for a confirm, text for any other, or nil to cancel.
	Answers []any `json:"answers,omitempty"`
	// Args are further arguments of omp.
	Args []string `json:"args,omitempty"`
	// Env has further variables for omp.
	Env map[string]string `json:"env,omitempty"`
	// Dir is where omp starts. The default is an empty folder of the fixture's.
	Dir string `json:"cwd,omitempty"`
	// Timeout is how long it may take in all. The default is two minutes.
	Timeout time.Duration `json:"-"`
}
