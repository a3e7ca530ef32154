package hosts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/squadplane/squad/proto/backoff"
)

// session is an open channel with nothing started on it.
type session struct {
	ssh.Channel
	requests <-chan *ssh.Request
	// release closes the session, and frees its slot.
	release func()
}

// open waits for one of slots, and opens a session.
func (hs *Hosts) open(ctx context.Context, conn *connection, slots chan struct{}) (s *session, err error) {
	wait, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(conn.life, cancel)()
	if err := acquire(wait, slots); err != nil {
		return nil, err
	}
	retry := backoff.Policy{First: 20 * time.Millisecond, Longest: time.Second}
	for pause := retry.First; ; pause = retry.Next(pause) {
		err = hs.use(ctx, conn, func(ctx context.Context, client *ssh.Client) (err error) {
			s, err = openSession(ctx, client)
			return err
		})
		if err == nil {
			s.release = func() {
				go s.Close() // which waits if the connection is stuck
				<-slots
			}
			return s, nil
		}
		// A server with a low MaxSessions has room again when another of ours ends.
		_, full := errors.AsType[*ssh.OpenChannelError](err)
		if again := full && (pause < retry.Longest || len(conn.sessions) > 1); !again || !backoff.Sleep(ctx, pause) {
			<-slots
			return nil, err
		}
	}
}

func openSession(ctx context.Context, client *ssh.Client) (*session, error) {
	type answer struct {
		s   *session
		err error
	}
	answers := make(chan answer)
	go func() {
		channel, requests, err := client.OpenChannel("session", nil)
		select {
		case answers <- answer{&session{Channel: channel, requests: requests}, err}:
		case <-ctx.Done():
			if err == nil {
				channel.Close()
			}
		}
	}()
	select {
	case a := <-answers:
		return a.s, a.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// start asks for a command or a subsystem. It does not wait for the answer, which saves a round
// trip and cannot hang. A refusal therefore looks like silence.
func (s *session) start(kind, what string) error {
	_, err := s.SendRequest(kind, false, ssh.Marshal(struct{ What string }{what}))
	return err
}

// SFTP calls fn with a host's files. They stay usable for a moment after ctx ends, so that fn can
// clear up; then whatever it waits for fails.
func (hs *Hosts) SFTP(ctx context.Context, host string, fn func(*sftp.Client) error) error {
	conn, err := hs.connection(host)
	if err != nil {
		return err
	}
	s, err := hs.open(ctx, conn, conn.sessions)
	if err != nil {
		return err
	}
	defer s.release()
	go ssh.DiscardRequests(s.requests)
	go func() { _, _ = io.Copy(io.Discard, s.Stderr()) }()

	// Through a pipe, reading can be ended even if the host never answers again.
	from, to := io.Pipe()
	defer from.Close()
	go func() {
		_, err := io.Copy(to, s)
		to.CloseWithError(err)
	}()
	cut := func() {
		from.Close()
		go s.Close()
	}
	defer context.AfterFunc(ctx, func() { time.AfterFunc(killPatience, cut) })()

	hello, cancel := hs.connectTimeout(ctx)
	defer cancel()
	greeted := context.AfterFunc(hello, cut)
	var client *sftp.Client
	if err = s.start("subsystem", "sftp"); err == nil {
		client, err = sftp.NewClientPipe(from, s, sftp.UseConcurrentWrites(true))
	}
	if greeted(); err != nil {
		return fmt.Errorf("%s does not serve SFTP, or its login prints text: %w", host, err)
	}
	return fn(client)
}
