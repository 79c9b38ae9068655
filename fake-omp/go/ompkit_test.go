package ompkit_test

import (
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"ompkit"
)

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestAHeldReplyWaitsForItsRelease(t *testing.T) {
	t.Parallel()
	omp := ompkit.Start(t, ompkit.Options{Replies: []any{ompkit.Table{"text": "結論", "hold": "slow"}}})
	equal(t, exec.Command(omp.Path, "--version").Run(), nil)
	turn := exec.Command("sh", "-c", "MODE=strict omp -p Go.")
	turn.Env = omp.Env()
	equal(t, turn.Start(), nil)
	omp.WaitUntilHeld("slow")
	omp.Release("slow")
	equal(t, turn.Wait(), nil)
	launch := omp.Launches()[0]
	equal(t, []string{launch.Stdout, launch.Env["MODE"]}, []string{"結論\n", "strict"})
	equal(t, omp.Probes()[0].Args, []string{"--version"})
	equal(t, omp.Requests()[0].Messages()[0].Text, "Go.")
}

func TestFinishGivesTheVerdictAndLeavesNothing(t *testing.T) {
	t.Parallel()
	omp := ompkit.Start(t, ompkit.Options{Replies: []any{"a"}})
	equal(t, strings.HasPrefix(omp.Finish().Error(), "Replies were left unused"), true)
	_, err := os.Stat(omp.Path)
	equal(t, os.IsNotExist(err), true)
}

func TestAnExtensionRunsOnRealOmp(t *testing.T) {
	t.Parallel()
	clean := ompkit.Table{"tool": ompkit.Table{"name": "bash", "args": ompkit.Table{"command": "make clean"}}}
	omp := ompkit.Start(t, ompkit.Options{Replies: []any{clean, "Left."}, RealOnly: true})
	chat := omp.Converse(ompkit.Conversation{
		Steps:      []any{"Tidy up."},
		Extensions: []string{"../../tests/examples/guard.ts"},
		Answers:    []any{false},
	})
	equal(t, []string{chat.Answer, chat.Dialogs[0].Message}, []string{"Left.", "make clean"})
	equal(t, chat.ToolCalls[0].IsError, true)
	result := omp.Requests()[1].Messages()[2]
	equal(t, []string{result.Tool, result.ToolCallID}, []string{"bash", "call_1_0"})
}

// Each of these is run in a process of its own, where it may fail or be skipped.
var endings = map[string]struct {
	run     []string
	options ompkit.Options
	body    func(*testing.T, *ompkit.FakeOmp)
	shows   []string
}{
	"unused": {
		options: ompkit.Options{Replies: []any{"a", "b"}},
		shows:   []string{"--- FAIL", `reply 2: "b"`},
	},
	"failed": {
		options: ompkit.Options{Replies: []any{"a"}},
		body:    func(t *testing.T, _ *ompkit.FakeOmp) { t.Fatal("mine") },
		shows:   []string{"--- FAIL", "stdout    a"},
	},
	"unknown": {
		options: ompkit.Options{Replies: []any{"a"}},
		body:    func(_ *testing.T, omp *ompkit.FakeOmp) { omp.Requests()[0].System() },
		shows:   []string{"--- FAIL", "`RealOnly: true`"},
	},
	"skipped": {
		options: ompkit.Options{Replies: []any{"a", "b"}},
		body:    func(t *testing.T, _ *ompkit.FakeOmp) { t.Skip("mine") },
		shows:   []string{"--- SKIP"},
	},
	"fake only": {
		run:     []string{"ompkit", "run", "--replay", ".", "--"},
		options: ompkit.Options{FakeOnly: true},
		shows:   []string{"--- SKIP", "only the fake can play this test"},
	},
}

func TestEndings(t *testing.T) {
	if ending, isOwnProcess := endings[os.Getenv("ENDING")]; isOwnProcess {
		omp := ompkit.Start(t, ending.options)
		equal(t, exec.Command(omp.Path, "-p", "Hi").Run(), nil)
		if ending.body != nil {
			ending.body(t, omp)
		}
		return
	}
	for name, ending := range endings {
		words := append(ending.run, os.Args[0], "-test.v", "-test.run=^TestEndings$")
		test := exec.Command(words[0], words[1:]...)
		test.Env = append(os.Environ(), "ENDING="+name)
		printed, _ := test.CombinedOutput()
		for _, part := range ending.shows {
			if !strings.Contains(string(printed), part) {
				t.Errorf("%s does not show %q:\n%s", name, part, printed)
			}
		}
	}
}
