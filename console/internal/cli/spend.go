package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/squadplane/squad/console/internal/client"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

const (
	usualDays = "14"
	barCells  = 24
	// mostBars bounds the agents and the models that get a line each.
	mostBars = 20
)

func spendCommand() *command {
	return &command{
		name: "spend", args: "[NAME]", summary: "Show what was spent, by agent, model and day", most: 1, run: runSpend, complete: first(agentNames),
		flags:  []cli.Flag{option("days", "go back `N` days, counting today, or all (default: "+usualDays+")")},
		detail: "Days are UTC days. With --json there is one line for each agent, day and model.",
	}
}

func runSpend(s *session) error {
	req, period := &pb.ListSpendRequest{Agent: s.arg(0)}, "in all"
	if typed := strings.TrimSpace(cmp.Or(s.flag.String("days"), usualDays)); !strings.EqualFold(typed, "all") {
		days, err := strconv.ParseUint(typed, 10, 32)
		if err != nil || days == 0 {
			return s.command.misuse("--days takes a whole number from 1 up, or all")
		}
		if req.Days, period = uint32(days), fmt.Sprintf("in the last %d days (UTC)", days); days == 1 {
			period = "today (UTC)"
		}
	}
	var total int64
	agents, items, days := sums{}, sums{}, sums{}
	err := client.Stream(s.ctx, s.plane.ListSpend, req, func(batch *pb.ListSpendResponse) {
		if s.json {
			messages(s.out, batch.GetSpend())
		}
		for _, row := range batch.GetSpend() {
			total += row.GetMicros()
			agents[row.GetAgent()] += row.GetMicros()
			items[row.GetItem()] += row.GetMicros()
			days[row.GetDay()] += row.GetMicros()
		}
	})
	if err != nil || s.json {
		return err
	}
	s.out.print(show.Dollars(total) + " " + period + "\n")
	if total > 0 {
		s.out.table(slices.Concat(agents.chart("AGENT", agents.largest()), items.chart("MODEL", items.largest()), days.chart("DAY", days.calendar())))
	}
	return nil
}

// sums is micro-dollars by name.
type sums map[string]int64

// largest returns the names, most expensive first. Those past mostBars are merged into one.
func (m sums) largest() []string {
	names := slices.SortedFunc(maps.Keys(m), func(a, b string) int { return cmp.Or(cmp.Compare(m[b], m[a]), cmp.Compare(a, b)) })
	if len(names) <= mostBars+1 {
		return names
	}
	rest := fmt.Sprintf("(%d more)", len(names)-mostBars)
	for _, name := range names[mostBars:] {
		m[rest] += m[name]
	}
	return append(names[:mostBars], rest)
}

// calendar returns every day from the first name to the last, so that quiet days show.
func (m sums) calendar() (days []string) {
	names := slices.Sorted(maps.Keys(m))
	day, err := time.Parse(time.DateOnly, names[0])
	for ; err == nil && day.Format(time.DateOnly) < names[len(names)-1]; day = day.AddDate(0, 0, 1) {
		days = append(days, day.Format(time.DateOnly))
	}
	return append(days, names[len(names)-1])
}

// chart returns a table's rows: a gap, a title, and a bar for each name.
func (m sums) chart(title string, names []string) [][]string {
	rows, most := [][]string{{"", "", ""}, {title, "", ""}}, slices.Max(slices.Collect(maps.Values(m)))
	for _, name := range names {
		eighths := int(float64(m[name]) / float64(most) * barCells * 8)
		if m[name] > 0 {
			eighths = max(eighths, 1)
		}
		bar := strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
		rows = append(rows, []string{name, show.Dollars(m[name]), bar})
	}
	return rows
}
