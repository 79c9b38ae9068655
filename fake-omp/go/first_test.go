package ompkit_test

import (
	"os/exec"
	"slices"
	"testing"

	"ompkit"
)

func TestTheReviewIsPassedOn(t *testing.T) {
	omp := ompkit.Start(t, ompkit.Options{Replies: []any{"Looks good."}})
	answer, err := exec.Command(omp.Path, "-p", "Review this.").Output() // your driver goes here
	if err != nil || string(answer) != "Looks good.\n" || !slices.Equal(omp.Prompts(), []string{"Review this."}) {
		t.Fatalf("got %q, %v", answer, err)
	}
}
