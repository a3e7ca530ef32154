package email

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/redact"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/channel/mail"
	"github.com/squadplane/squad/plane/internal/core/dialer"
)

var errPassword = errors.New("refused the password")

// words returns a server's error fit to show, since the server may have repeated the password.
func (l login) words(err error) string {
	return text.Line(redact.New(l.password).Text(err.Error()), 300)
}

func (l login) refused(s server, err error) error {
	return fault.Invalid.New("%s %w for %s (%s); many providers take only an app password", s.address, errPassword, l.user, l.words(err))
}

func (l login) failed(s server, err error) error {
	hint := ""
	if _, unknown := errors.AsType[*tls.CertificateVerificationError](err); unknown {
		hint = "; if its certificate is from an authority of your own, set web.ca_bundle"
	} else if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		hint = "; if it speaks STARTTLS, write imap:// or smtp:// in front of it"
	}
	return fault.Unavailable.New("%s: %s%s", s.address, l.words(err), hint)
}

// dial returns a connection that ends with ctx.
func (b *mailbox) dial(ctx context.Context, s server) (net.Conn, *tls.Config, error) {
	config, err := b.Network.TLS(s.host)
	if err != nil {
		return nil, nil, err
	}
	conn, err := b.Network.Dial(ctx, s.address, dialer.Any)
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if s.startTLS {
		return conn, config, nil
	}
	secure := tls.Client(conn, config)
	return secure, config, secure.HandshakeContext(ctx)
}

// session is a connection to the IMAP server, logged in.
type session struct {
	*imapclient.Client
	login
	close context.CancelFunc
}

func (c *session) wrap(err error) error {
	if err == nil {
		return nil
	}
	return c.failed(c.imap, err)
}

// dialIMAP logs in. arrived, if set, is called when the open folder grows.
func (b *mailbox) dialIMAP(ctx context.Context, l login, arrived func()) (_ *session, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			cancel()
		}
	}()
	c := &session{login: l, close: cancel}
	conn, config, err := b.dial(ctx, l.imap)
	if err != nil {
		return nil, c.wrap(err)
	}
	options := &imapclient.Options{TLSConfig: config, WordDecoder: mail.Words(), UnilateralDataHandler: &imapclient.UnilateralDataHandler{
		Mailbox: func(data *imapclient.UnilateralDataMailbox) {
			if arrived != nil && data.NumMessages != nil {
				arrived()
			}
		},
	}}
	if !l.imap.startTLS {
		c.Client = imapclient.New(conn, options)
	} else if c.Client, err = imapclient.NewStartTLS(conn, options); err != nil {
		return nil, c.wrap(err)
	}
	if err := c.WaitGreeting(); err != nil {
		return nil, c.wrap(err)
	}
	if err := c.Login(l.user, l.password).Wait(); lasting(err) {
		return nil, l.refused(l.imap, err)
	} else if err != nil {
		return nil, c.wrap(err)
	}
	return c, nil
}

// lasting reports whether the IMAP server refused for good, so that trying again is no use.
func lasting(err error) bool {
	no, ok := errors.AsType[*imap.Error](err)
	return ok && no.Type != imap.StatusResponseTypeBye && no.Code != imap.ResponseCodeUnavailable && no.Code != imap.ResponseCodeInUse &&
		no.Code != imap.ResponseCodeLimit && no.Code != imap.ResponseCodeServerBug
}

// withSMTP logs in, and calls fn if there is one.
func (b *mailbox) withSMTP(ctx context.Context, l login, fn func(*smtp.Client) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn, config, err := b.dial(ctx, l.smtp)
	if err != nil {
		return l.failed(l.smtp, err)
	}
	var c *smtp.Client
	if !l.smtp.startTLS {
		c = smtp.NewClient(conn)
	} else if c, err = smtp.NewClientStartTLS(conn, config); err != nil {
		return l.failed(l.smtp, err)
	}
	auth := sasl.NewPlainClient("", l.user, l.password)
	if !c.SupportsAuth(sasl.Plain) && c.SupportsAuth(sasl.Login) {
		auth = sasl.NewLoginClient(l.user, l.password)
	}
	if err := c.Auth(auth); permanent(err) {
		return l.refused(l.smtp, err)
	} else if err != nil {
		return l.failed(l.smtp, err)
	}
	if fn != nil {
		err = fn(c)
	}
	_ = c.Quit() // the mail has been taken or refused by now
	return err
}

func permanent(err error) bool {
	no, ok := errors.AsType[*smtp.SMTPError](err)
	return ok && !no.Temporary()
}
