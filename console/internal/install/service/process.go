package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// process runs the plane detached. Its standard input is its pid file, locked: the lock lasts exactly
// as long as the process, so a pid that has since gone to another program is never signalled.
type process struct{ *Service }

// killAfter is how long a plane gets to heed SIGTERM.
const killAfter = time.Minute

func (s *Service) logPath() string { return filepath.Join(s.Dir, "squadd.log") }

func (p process) pidPath() string { return filepath.Join(p.Dir, "squadd.pid") }

// Lock opens a file, making it if need be, and locks it until it is closed. If it is locked already, Lock
// waits until ctx ends. A free lock is taken even if ctx has ended.
func Lock(ctx context.Context, path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// A blocking flock could not be cancelled.
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || ctx.Err() != nil {
			file.Close()
			return nil, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// TryLock is Lock without the wait. It fails with syscall.EWOULDBLOCK if the file is locked.
func TryLock(path string) (*os.File, error) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return Lock(ctx, path)
}

func (p process) install(context.Context) (string, error) {
	return "The plane is a detached process: it outlives this login, but after a reboot or a crash squad must start it again. Its log is " + p.logPath() + ".", nil
}

func (p process) remove(context.Context) error { return nil }

func (p process) start(context.Context) error {
	pid, err := TryLock(p.pidPath())
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil
	} else if err != nil {
		return err
	}
	defer pid.Close()
	log, err := os.OpenFile(p.logPath(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	if err := pid.Truncate(0); err != nil {
		return err
	}
	argv := p.argv()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", append([]string{}, p.Env...), &syscall.SysProcAttr{Setsid: true}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = pid, log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // a console can outlive it
	if _, err := fmt.Fprintln(pid, cmd.Process.Pid); err != nil {
		return errors.Join(err, cmd.Process.Kill())
	}
	return nil
}

func (p process) pid(context.Context) int {
	if free, err := TryLock(p.pidPath()); err == nil {
		_ = free.Truncate(0) // or another caller would see the lock taken, and trust a stale pid
		free.Close()
		return 0
	}
	content, _ := os.ReadFile(p.pidPath())
	pid, _ := strconv.Atoi(strings.TrimSpace(string(content)))
	return max(pid, 0)
}

func (p process) stop(ctx context.Context) error {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		pid := p.pid(ctx)
		if pid == 0 {
			return nil
		}
		if err := syscall.Kill(pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
			return err
		}
		waiting, cancel := context.WithTimeout(ctx, killAfter)
		free, err := Lock(waiting, p.pidPath())
		if cancel(); err == nil {
			return free.Close()
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return fmt.Errorf("the process in %s does not end", p.pidPath())
}

func (p process) log(context.Context) string {
	file, err := os.Open(p.logPath())
	if err != nil {
		return err.Error()
	}
	defer file.Close()
	_, _ = file.Seek(-2<<10, io.SeekEnd) // a shorter log is read whole
	tail, _ := io.ReadAll(file)
	text := strings.TrimSpace(string(tail))
	return text[strings.LastIndexByte(text, '\n')+1:] + " (see " + p.logPath() + ")"
}
