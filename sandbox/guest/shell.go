//go:build linux

package guest

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// What bash is started with. It echoes each line on descriptor 3 until an empty one, and then runs
// the file at descriptor 4. A script therefore has no limit on its size, and can come later.
const (
	awaitScript = `while read -r -u 3 __squad_script || exit; [[ $__squad_script ]]; do echo >&3; done; ` +
		`IFS= read -r -d '' -u 4 __squad_script; exec 3<&- 4<&-; SECONDS=0; eval "$__squad_script"`
	// Descriptor 5 is moved to one that a script is unlikely to use. The trap covers a script that
	// exits, and the last line one that sets a trap of its own.
	awaitScriptAndReportDir = `exec 97>&5 5>&-; trap '{ ` + reportDir + ` || :; } 2>/dev/null' EXIT; ` + awaitScript +
		`; { __squad_status=$?; set +x; ` + reportDir + `; } 2>/dev/null; exit $__squad_status`
	reportDir = `builtin printf "%s\0" "$PWD" >&97`
)

// shell is a bash that has started, and waits for its script.
type shell struct {
	tree         tree
	gate, script *os.File
}

// startShell starts bash as l describes. If dirFile is not nil, bash writes to it the folder in
// which the script ended, followed by a NUL.
func (p *processes) startShell(l launch, dirFile *os.File) (s shell, err error) {
	if s.script, err = memoryFile(); err != nil {
		return s, err
	}
	gate, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		s.discard()
		return s, err
	}
	defer unix.Close(gate[1])
	s.gate = pollable(gate[0])
	program := awaitScript
	l.more = []int{gate[1], int(s.script.Fd())}
	if dirFile != nil {
		program, l.more = awaitScriptAndReportDir, append(l.more, int(dirFile.Fd()))
	}
	// Given only its name, bash would search the PATH for itself. The last word is its name in errors.
	l.argv = []string{p.bash, "-c", program, "bash"}
	if s.tree, err = p.start(l); err != nil {
		s.discard()
	}
	return s, err
}

// answers says whether the shell still waits: an earlier command may have killed or stopped it.
func (s *shell) answers() bool {
	_ = s.gate.SetDeadline(time.Now().Add(time.Second))
	_, err := s.gate.WriteString("?\n")
	if err == nil {
		_, err = s.gate.Read(make([]byte, 1))
	}
	return errors.Join(err, s.gate.SetDeadline(time.Time{})) == nil
}

// run gives the shell its script. If it fails, nothing has run.
func (s *shell) run(script string) error {
	_, err := s.script.WriteAt([]byte(script), 0)
	if err == nil {
		_, err = s.gate.WriteString("\n")
	}
	if err != nil {
		s.discard()
		return err
	}
	_, _ = s.gate.Close(), s.script.Close()
	return nil
}

// discard ends a shell that has no script, and returns once it is gone.
func (s *shell) discard() {
	s.tree.kill()
	_, _ = s.gate.Close(), s.script.Close()
}
