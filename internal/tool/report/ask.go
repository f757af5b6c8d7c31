package report

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/penstock-go/penstock/internal/base/child"
	"github.com/penstock-go/penstock/internal/tool/machine"
	"github.com/penstock-go/penstock/probe"
)

// TryCommand is the hidden command of the binary that tries one op, in its working directory.
const TryCommand = "try"

// OwnCommand is the command with which a user's program calls package check. There, [TryCommand] is a flag.
const OwnCommand = "check"

// Deadline is how long an op gets. It allows for a driver that first has to wake several idle GPUs.
const Deadline = 20 * time.Second

// marker tells answers from whatever a vendor library prints.
const marker = "penstock-answer: "

// An Answer is what the child says of an op. It answers once before the attempt, so that Built outlives a crash, and
// again, with Done, after it.
type Answer struct {
	Built, Usable, Done    bool
	Reason, Remedy, Detail string

	Lacks    machine.Software `json:",omitempty"` // what was not found, for which the parent knows the package
	Library  *probe.Find      `json:",omitempty"` // what AskDriver or AskSettings opened
	Driver   *Driver          `json:",omitempty"` // the answer to AskDriver
	Transfer *Transfer        `json:",omitempty"` // the answer to AskRead, and to the gds op
	Settings *LibrarySettings `json:",omitempty"` // the answer to AskSettings
}

// Beside the ops' names, the child takes these.
const (
	AskDriver   = "driver"   // describe the driver and its GPUs
	AskRead     = "read"     // read the start of the file that is named next
	AskSettings = "settings" // say what libcufile makes of cufile.json
)

// Driver is what NVML and the CUDA driver say.
type Driver struct {
	Version, CUDA string
	GPUs          []machine.GPU
	NVMLError     string
}

// A Transfer is the outcome of a real read.
type Transfer struct {
	Route    string `json:"route"`            // host, or a path of package gds; empty if the read failed or was not tried
	Detail   string `json:"detail,omitempty"` // the route in full
	Reason   string `json:"reason,omitempty"` // why it was no better
	Remedy   string `json:"remedy,omitempty"`
	Direct   *bool  `json:"o_direct"`               // whether a read with O_DIRECT worked
	Unproven bool   `json:"dma_unproven,omitempty"` // staged only because cuFile gives no evidence of DMA
}

// Explain records a failure. Our errors say what happened and then, as a new sentence, what to do; for one that does
// not, the remedy is the given one.
func (a *Answer) Explain(err error, remedy string) {
	first, joined, _ := strings.Cut(err.Error(), "\n")
	reason, own, _ := strings.Cut(first, ". ")
	if joined != "" {
		reason += "; " + strings.ReplaceAll(joined, "\n", "; ")
	}
	if own != "" {
		remedy = strings.TrimSuffix(own, ".") + "."
	}
	a.Usable, a.Detail, a.Reason, a.Remedy = false, "", reason, remedy
}

// Send writes the answer for the parent.
func (a Answer) Send(w io.Writer) error {
	text, err := json.Marshal(a)
	if err == nil {
		_, err = fmt.Fprintf(w, "\n%s%s\n", marker, text)
	}
	return err
}

// A Trial is a real, verified use of one op, in the child.
type Trial struct {
	Built  bool
	Run    func(context.Context, *Answer) error // fills in what it learns
	Remedy string                               // for an error that brings none of its own
}

// Serve runs the trial, and writes its answers for the parent.
func (t Trial) Serve(ctx context.Context, parent io.Writer) error {
	answer := Answer{Built: t.Built}
	if t.Built {
		if err := answer.Send(parent); err != nil {
			return err
		}
		// If the parent is killed, nobody else will end a library that spins.
		defer time.AfterFunc(2*Deadline, func() { os.Exit(1) }).Stop()
		err := t.Run(ctx, &answer)
		if answer.Usable = err == nil; !answer.Usable {
			answer.Explain(err, cmp.Or(answer.Remedy, t.Remedy))
			answer.Transfer = nil
		}
	}
	answer.Done = true
	return answer.Send(parent)
}

// A question is one run of the child.
type question struct {
	args   []string
	answer Answer
	err    error // why there is no answer
	log    Command
}

func try(args ...string) *question { return &question{args: append([]string{TryCommand}, args...)} }

// askAll gives each question a child of its own, all at once.
func askAll(ctx context.Context, binary string, deadline time.Duration, questions []*question) {
	var wg sync.WaitGroup
	for _, q := range questions {
		wg.Go(func() { q.answer, q.err = q.ask(ctx, binary, deadline) })
	}
	wg.Wait()
	// A GPU in exclusive mode takes one process at a time, so our own children may have been in each other's way.
	for _, q := range questions {
		if strings.Contains(q.log.Output, "CUDA_ERROR_DEVICE_UNAVAILABLE") {
			q.answer, q.err = q.ask(ctx, binary, deadline)
		}
	}
}

func (q *question) ask(ctx context.Context, binary string, deadline time.Duration) (Answer, error) {
	// The folder takes the test file, cuFile's log and any core dump.
	dir, err := os.MkdirTemp("", "penstock-check-")
	if err != nil {
		return Answer{}, fmt.Errorf("%w. Set TMPDIR to a writable folder", err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	args := append([]string{binary}, q.args...)
	output, err := child.Job{Args: args, Dir: dir, Deadline: deadline}.Run(ctx)
	q.log = logged(args, output, err)
	answer, answered, words := parse(output)
	switch {
	case !answered:
		return Answer{}, fmt.Errorf("%w%s", cmp.Or(err, errors.New("no answer")), words)
	case answer.Done && (err == nil || !answer.Usable): // a library that then crashes on exit is not usable
		return answer, nil
	case errors.Is(err, child.ErrDeadline):
		answer.Reason = fmt.Sprintf("the trial hung: it %v%s", err, words)
	default:
		answer.Reason = fmt.Sprintf("the trial crashed (%v)%s", cmp.Or(err, errors.New("exit status 0")), words)
	}
	answer.Usable, answer.Detail, answer.Transfer = false, "", nil
	answer.Remedy = "Look in `dmesg` for the cause, and try another version of the op's library. " +
		"For an op that uses a GPU, check that `nvidia-smi` works."
	return answer, nil
}

// parse returns the child's last answer, and the start of anything else that it printed.
func parse(output string) (last Answer, answered bool, words string) {
	var others []string
	for line := range strings.Lines(output) {
		var a Answer
		if text, ok := strings.CutPrefix(line, marker); ok && json.Unmarshal([]byte(text), &a) == nil {
			last, answered = a, true
		} else if line = strings.TrimSpace(line); line != "" && len(others) < 2 {
			others = append(others, fmt.Sprintf("%.200s", line))
		}
	}
	if len(others) > 0 {
		words = ": " + strings.Join(others, "; ")
	}
	return last, answered, words
}
