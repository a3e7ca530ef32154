package e2e

import (
	"testing"

	"github.com/gdamore/tcell/v2"

	"github.com/squadplane/squad/console/consoletest"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
)

func TestTheOldestSpillsMakeRoom(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey)
	p.Squad("new", "scout")
	p.Sh("scout", `mkdir -p ~/.scratch/90; cd ~/.scratch/90; truncate -s 200M 90-1.txt 90-2.txt mine.txt
		touch -d '3 days ago' mine.txt; touch -d '2 days ago' 90-2.txt; touch -d '1 day ago' 90-1.txt`)
	p.Squad("wake", "$ seq 20000")
	left := p.Sh("scout", "cd ~/.scratch; ls 90; tail -n 1 1/*.txt")
	if left != "90-1.txt\nmine.txt\n20000\n" {
		t.Errorf("left:\n%s", left)
	}
}

func TestTheConsoleUnfoldsASpillAsATable(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, fakemodel.Sequence(
		fakemodel.CallWith("bash", "command", `seq 10000 | sed 's/.*/{"row":&}/' | paste -sd, | sed 's/.*/[&]/'`), fakemodel.Say("Listed.")))
	p.Squad("new", "scout")
	p.Squad("wake", "list them")
	s := consoletest.Open(t, p, 80, 30).See("left out", "Listed.", "^O fold")
	s.Press(tcell.KeyCtrlO).See("│     1 ", "│    12 ", "¬left out").Press(tcell.KeyEnd).See("│  9999 ", "read just now")
}
