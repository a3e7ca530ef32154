// Package doctor tries everything that a plane depends on, and says how to fix what fails. It has
// no bucket.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/text"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	patience = 45 * time.Second
	atOnce   = 32
	maxText  = 2 << 10
)

// Check tries one part of the plane. Set Run or Slow. Either returns what it found, or a cause and
// its fix for each failure, joined with errors.Join.
type Check struct {
	Name string
	// Run runs at the same time as the other checks.
	Run func(context.Context) (string, error)
	// Slow runs after them, may take minutes, and says what it is doing.
	Slow func(ctx context.Context, progress func(line string)) (string, error)
}

// Doctor is DoctorService. Add checks in the order in which they are shown.
type Doctor struct {
	squadv1.UnimplementedDoctorServiceServer
	problems     func(context.Context) []string
	checks, slow []Check
}

// New returns a doctor that also reports those of the plane's known problems that no check finds.
func New(problems func(context.Context) []string) *Doctor { return &Doctor{problems: problems} }

// Add adds checks.
func (d *Doctor) Add(checks ...Check) {
	for _, check := range checks {
		if check.Slow != nil {
			d.slow = append(d.slow, check)
		} else {
			d.checks = append(d.checks, check)
		}
	}
}

// Register serves DoctorService.
func (d *Doctor) Register(g *grpc.Server) { squadv1.RegisterDoctorServiceServer(g, d) }

// Examine implements DoctorService.
func (d *Doctor) Examine(_ *squadv1.ExamineRequest, stream squadv1.DoctorService_ExamineServer) error {
	ctx, cancel := context.WithTimeout(stream.Context(), patience)
	defer cancel()
	type outcome struct {
		found string
		err   error
	}
	outcomes := make([]chan outcome, len(d.checks))
	for i, check := range d.checks {
		outcomes[i] = make(chan outcome, 1)
		go func() {
			found, err := check.Run(ctx)
			outcomes[i] <- outcome{found, err}
		}()
	}
	r := &report{stream: stream}
	for i, check := range d.checks {
		o := <-outcomes[i]
		r.add(check.Name, o.found, o.err)
	}
	for _, problem := range d.problems(stream.Context()) {
		if !slices.ContainsFunc(r.failures, func(said string) bool { return strings.Contains(said, problem) }) {
			r.send(&squadv1.ExamineResponse{Check: "plane", Failed: true, Text: problem})
		}
	}
	for _, check := range d.slow {
		found, err := check.Slow(stream.Context(), func(line string) {
			r.send(&squadv1.ExamineResponse{Check: check.Name, Text: line, Progress: true})
		})
		r.add(check.Name, found, err)
	}
	return context.Cause(stream.Context())
}

type report struct {
	stream   squadv1.DoctorService_ExamineServer
	failures []string
}

func (r *report) add(check, found string, err error) {
	switch joined, several := err.(interface{ Unwrap() []error }); {
	case err == nil:
		r.send(&squadv1.ExamineResponse{Check: check, Text: found})
	case several && strings.Contains(err.Error(), "\n"): // and not one sentence with two causes
		for _, one := range joined.Unwrap() {
			r.add(check, "", one)
		}
	default:
		r.failures = append(r.failures, err.Error())
		r.send(&squadv1.ExamineResponse{Check: check, Failed: true, Text: err.Error()})
	}
}

func (r *report) send(finding *squadv1.ExamineResponse) {
	finding.Text = text.Line(finding.GetText(), maxText)
	_ = r.stream.Send(finding) // a failure ends the stream's context
}

// Each is a check made of one try for each of several things of a kind, such as hosts. A try
// names its thing in what it returns.
func Each[T any](things []T, try func(T) (string, error)) (string, error) {
	if len(things) == 0 {
		return "none set up", nil
	}
	found, failures := make([]string, len(things)), make([]error, len(things))
	var tries errgroup.Group
	tries.SetLimit(atOnce)
	for i, thing := range things {
		tries.Go(func() error {
			found[i], failures[i] = try(thing)
			return nil
		})
	}
	_ = tries.Wait() // none fails
	const shown = 5
	if more := len(found) - shown; more > 1 {
		found = append(found[:shown], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(found, "; "), errors.Join(failures...)
}
