package outlook

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/channel/mail"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
)

const (
	maxEvents = 200
	wallClock = "2006-01-02T15:04:05"
)

// moment is a time as Graph writes it. It is always in UTC, Graph's default: its other zones have
// Windows names.
type moment struct {
	DateTime string `json:"dateTime"`
	TimeZone string `json:"timeZone"`
}

func momentOf(t time.Time) moment { return moment{t.UTC().Format(wallClock), "UTC"} }

func (m moment) time() time.Time {
	t, _ := time.Parse(wallClock, m.DateTime)
	return t
}

type place struct {
	DisplayName string `json:"displayName"`
}

type attendee struct {
	recipient
	Type string `json:"type"`
}

type event struct {
	Subject   string     `json:"subject"`
	Start     moment     `json:"start"`
	End       moment     `json:"end"`
	Location  place      `json:"location"`
	Attendees []attendee `json:"attendees,omitempty"`
	Body      *body      `json:"body,omitempty"`
	// TransactionID makes Graph ignore a repeat.
	TransactionID string `json:"transactionId,omitempty"`
}

type listedEvent struct {
	event
	Organizer             recipient
	BodyPreview           string
	IsAllDay, IsCancelled bool
}

func (o *outlook) describeEvent(e listedEvent) string {
	when := o.Mail.Clock(e.Start.time()) + " to " + o.Mail.Clock(e.End.time())
	if e.IsAllDay { // these have dates, and no zone
		when = e.Start.time().Format("Mon 2006-01-02") + " to " + e.End.time().AddDate(0, 0, -1).Format("Mon 2006-01-02") + ", all day"
	}
	if e.IsCancelled {
		when += ", cancelled"
	}
	var invited []string
	for _, a := range e.Attendees {
		invited = append(invited, a.EmailAddress.Address)
	}
	for _, part := range [][2]string{
		{"", e.Subject}, {"at ", e.Location.DisplayName}, {"by ", e.Organizer.EmailAddress.Address}, {"with ", strings.Join(invited, ", ")}, {"", e.BodyPreview},
	} {
		if part[1] != "" {
			when += " · " + part[0] + text.Line(part[1], 400)
		}
	}
	return when
}

// span reads two times, of which the second must be the later.
func (o *outlook) span(start, end string) (from, to time.Time, err error) {
	if from, err = o.Mail.Time("start", start); err != nil {
		return from, to, err
	}
	if to, err = o.Mail.Time("end", end); err == nil && !to.After(from) {
		err = fault.Invalid.New("end must be after start; a date alone means the midnight at which it begins")
	}
	return from, to, err
}

func (o *outlook) listTool() *tool.Tool {
	type args struct {
		Start string `json:"start,omitempty" jsonschema:"A date or time, like 2030-01-31T09:00. Default: now"`
		End   string `json:"end,omitempty" jsonschema:"Default: a week after start"`
	}
	return tool.New(tool.Spec[args]{
		Name: "list_events", Description: "List the events in the operator's calendar between two times.", Effects: policy.Effects{Reads: policy.Mail},
		Summary: func(a args) string { return "from " + cmp.Or(a.Start, "now") },
		Run: func(ctx context.Context, _ tool.Call, a args) (tool.Result, error) {
			start := cmp.Or(a.Start, time.Now().Format(time.RFC3339))
			first, _ := o.Mail.Time("start", start)
			from, to, err := o.span(start, cmp.Or(a.End, first.AddDate(0, 0, 7).Format(time.RFC3339)))
			if err != nil {
				return tool.Result{}, err
			}
			lines := []string{fmt.Sprintf("It is %s. Events from %s to %s:", o.Mail.Clock(time.Now()), o.Mail.Clock(from), o.Mail.Clock(to))}
			path := "/me/calendarView" + query("startDateTime", from.UTC().Format(time.RFC3339), "endDateTime", to.UTC().Format(time.RFC3339), "$top", "100",
				"$orderby", "start/dateTime", "$select", "subject,start,end,location,attendees,organizer,bodyPreview,isAllDay,isCancelled")
			err = each(ctx, o, path, func(e listedEvent) bool {
				if len(lines) > maxEvents {
					lines = append(lines, "There are more; ask for a shorter time.")
					return false
				}
				lines = append(lines, o.describeEvent(e))
				return true
			})
			if err != nil {
				return tool.Result{}, err
			} else if len(lines) == 1 {
				lines = append(lines, "None.")
			}
			return tool.Result{Text: strings.Join(lines, "\n"), Source: "calendar"}, nil
		},
	})
}

func (o *outlook) createTool() *tool.Tool {
	type args struct {
		Subject   string   `json:"subject"`
		Start     string   `json:"start" jsonschema:"Like 2030-01-31T09:00, in the operator's time zone unless it has an offset"`
		End       string   `json:"end"`
		Attendees []string `json:"attendees,omitempty" jsonschema:"Addresses, each of which is sent an invitation"`
		Location  string   `json:"location,omitempty"`
		Body      string   `json:"body,omitempty" jsonschema:"Markdown"`
	}
	return tool.New(tool.Spec[args]{
		Name: "create_event", Description: "Put an event in the operator's calendar.", Level: policy.Confirm,
		Effects: policy.Effects{Reads: policy.Mail, Acts: true, Sends: true}, // attendees get an invitation
		Summary: func(a args) string {
			return strings.Join(append([]string{a.Start + " to " + a.End}, a.Attendees...), ", ") + ": " + a.Subject
		},
		Run: func(ctx context.Context, call tool.Call, a args) (tool.Result, error) {
			from, to, err := o.span(a.Start, a.End)
			invited, invitedErr := mail.Recipients("attendees", a.Attendees)
			if err = cmp.Or(err, invitedErr); err != nil {
				return tool.Result{}, err
			}
			e := event{Subject: text.Line(a.Subject, 250), Start: momentOf(from), End: momentOf(to), Location: place{a.Location}, Body: htmlBody(a.Body), TransactionID: call.ID}
			for _, r := range recipients(invited) {
				e.Attendees = append(e.Attendees, attendee{r, "required"})
			}
			if _, err := o.fetch(ctx, write(http.MethodPost, "/me/events", e)); err != nil {
				return tool.Result{}, err
			}
			return tool.Result{Text: "Created: " + o.describeEvent(listedEvent{event: e})}, nil
		},
	})
}
