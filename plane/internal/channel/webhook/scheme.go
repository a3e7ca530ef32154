package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/squadplane/squad/plane/internal/base/fault"
)

const github = "github"

// scheme is a way of signing deliveries.
type scheme struct {
	verify func(secret string, header http.Header, body []byte) error
	// idHeader has the id that a retry shares with the first try.
	idHeader string
	// eventHeader, if there is one, says what happened.
	eventHeader string
}

func schemeOf(name string) (scheme, error) {
	switch tidy(name) {
	case github:
		return scheme{verify: verifyGitHub, idHeader: "X-GitHub-Delivery", eventHeader: "X-GitHub-Event"}, nil
	case "standard", "standard-webhooks":
		return scheme{verify: verifyStandard, idHeader: standardwebhooks.HeaderWebhookID}, nil
	}
	return scheme{}, fault.Invalid.New(`%.40q is not a scheme; write "github", or "standard" for Standard Webhooks`, name)
}

func verifyGitHub(secret string, header http.Header, body []byte) error {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	digits, found := strings.CutPrefix(header.Get("X-Hub-Signature-256"), "sha256=")
	if given, err := hex.DecodeString(digits); !hmac.Equal(mac.Sum(nil), given) || err != nil || !found {
		return errors.New("X-Hub-Signature-256 is missing or does not match")
	}
	return nil
}

func verifyStandard(secret string, header http.Header, body []byte) error {
	key, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return fmt.Errorf("the secret is not whsec_ and base64: %w", err)
	}
	return key.Verify(body, header)
}
