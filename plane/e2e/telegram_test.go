package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	"github.com/squadplane/squad/plane/planetest/faketelegram"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const telegramOperator, telegramStranger, telegramGroup = 5_000_000_001, 5_000_000_002, -1_001_000_000_003

// telegramPlane has scout paired with the operator.
func telegramPlane(t *testing.T) (*planetest.Plane, *faketelegram.Server, *faketelegram.Bot, string) {
	api := faketelegram.Start(t)
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker)
	p.Configure(fmt.Sprintf("telegram.base_url = %q", api.URL))
	p.Squad("new", "scout")
	bot := api.NewBot(7001, 900)
	return p, api, bot, telegramPair(t, p, bot)
}

func telegramPair(t *testing.T, p *planetest.Plane, bot *faketelegram.Bot) (phrase string) {
	phrase = regexp.MustCompile(`start=([\w-]{1,64}) `).FindStringSubmatch(p.Squad("do", "scout", "/telegram", bot.Token))[1]
	bot.Write(telegramOperator, telegramOperator, "/start "+phrase, nil)
	telegramAwait(t, bot, "You are paired")
	return phrase
}

func telegramAwait(t *testing.T, bot *faketelegram.Bot, text string) (sent faketelegram.Call) {
	t.Helper()
	planetest.Eventually(t, "the bot to send "+text, func() bool {
		return slices.ContainsFunc(bot.Calls("sendMessage"), func(c faketelegram.Call) bool {
			sent = c
			return strings.Contains(c.Text, text)
		})
	})
	return sent
}

func TestTelegramKnowsTheOperatorFromEveryoneElse(t *testing.T) {
	t.Parallel()
	p, api, bot, phrase := telegramPlane(t)
	bot.Write(telegramStranger, telegramStranger, phrase, nil)
	bot.Write(telegramStranger, telegramGroup, "unread", nil)
	for _, m := range []struct {
		from   int64
		text   string
		more   faketelegram.Object
		fenced bool
	}{
		{telegramOperator, "mine", nil, false},
		{telegramStranger, "theirs", nil, true},
		{telegramOperator, "passed on", faketelegram.Object{"forward_origin": faketelegram.Object{"type": "hidden_user"}}, true},
	} {
		bot.Write(m.from, telegramGroup, m.text, m.more)
		if sent := telegramAwait(t, bot, m.text); sent.Chat != telegramGroup || strings.Contains(p.LastRequest().Last().Text, "<data-") != m.fenced {
			t.Errorf("%q went to %d, having reached the model as %q", m.text, sent.Chat, p.LastRequest().Last().Text)
		}
	}
	planetest.Lacks(t, p.Squad("transcript"), "unread")

	p.Configure("tools.console_status = 'confirm'")
	bot.Write(telegramStranger, telegramGroup, "call console_status {}", nil)
	card := telegramAwait(t, bot, "asks to run console_status")
	bot.Press(telegramStranger, card.Markup.Rows[0][0].Data)
	planetest.Eventually(t, "the press to be answered", func() bool { return len(bot.Calls("answerCallbackQuery")) > 0 })
	if card.Chat != telegramOperator || p.Agent("scout").GetPendingApprovals() != 1 {
		t.Errorf("the card went to %d, or a stranger answered it", card.Chat)
	}
	bot.Press(telegramOperator, card.Markup.Rows[0][0].Data)
	telegramAwait(t, bot, "result: time")

	p.Squad("new", "other")
	planetest.Contains(t, p.Refused("do", "other", "/telegram", bot.Token), "already answers")
	wrong := p.Refused("do", "other", "/telegram", "1:wrong-secret_part")
	planetest.Contains(t, wrong, "401")
	planetest.Contains(t, p.Squad("wake", "other", `call console_command {"command":"/telegram 1:planted"}`), "Refused")
	planetest.Lacks(t, p.Squad("logs", "--no-follow"), "planted")

	// Another bot's updates are numbered lower, and still arrive.
	second := api.NewBot(7002, 5)
	telegramPair(t, p, second)
	p.Configure("telegram.base_url = 'http://127.0.0.1:1'")
	second.Write(telegramOperator, telegramOperator, "nobody can answer", nil)
	planetest.Eventually(t, "the failure to be shown", func() bool { return strings.Contains(p.Squad("logs", "--no-follow"), "can't be reached") })
	raw, err := os.ReadFile(filepath.Join(p.State, store.FileName))
	planetest.Must(t, err)
	planetest.Lacks(t, wrong+string(raw)+p.Log()+p.Squad("do", "scout", "/telegram"), "secret_part", phrase)
	p.Squad("do", "scout", "/telegram", "off")
	planetest.Lacks(t, p.Squad("key", "ls"), "TELEGRAM")
}

func TestTelegramAnswersArriveWholeAndOnce(t *testing.T) {
	t.Parallel()
	p, _, bot, _ := telegramPlane(t)
	p.Model.SetScript(fakemodel.Sequence(fakemodel.Response{Stall: true, Text: "half"}))
	bot.Write(telegramOperator, telegramOperator, "first", nil)
	planetest.Eventually(t, "the model to be asked", func() bool { return len(p.Model.Requests()) > 0 })
	long := "x" + strings.Repeat("😀", 2500) + strings.Repeat("!", 4096)
	p.Model.SetScript(fakemodel.Sequence(fakemodel.Say("**" + long + "a** <b> & [site](http://a.example)\n\n- `THE END`")))
	bot.FailNext(429, "Too Many Requests", 1)
	bot.FailNext(400, "Bad Request: can't parse entities", 0)
	p.Restart(syscall.SIGKILL)
	last := telegramAwait(t, bot, "THE END")
	whole := ""
	for _, sent := range bot.Calls("sendMessage") {
		if !strings.Contains(sent.Text, "paired") && sent.Preview.Disabled {
			whole += sent.Text
		}
	}
	if whole != long+"a <b> & site (http://a.example)\n\n• THE END" || len(last.Entities) != 2 || len(p.LastRequest().Messages) != 1 {
		t.Errorf("sent %d bytes ending %q with %v, after %d messages", len(whole), last.Text[len(last.Text)-60:], last.Entities, len(p.LastRequest().Messages))
	}

	bot.FailNext(403, "Forbidden: bot was blocked by the user", 0)
	p.Model.SetScript(fakemodel.Sequence(fakemodel.Say("lost"), fakemodel.Response{Stall: true}))
	bot.Write(telegramOperator, telegramOperator, "second", nil)
	planetest.Eventually(t, "the loss to be shown", func() bool { return strings.Contains(p.Squad("transcript"), "blocked by the user") })
	bot.Write(telegramOperator, telegramOperator, "third", nil)
	p.AwaitActivity("scout", squadv1.Activity_ACTIVITY_WORKING)
	bot.Write(telegramOperator, telegramOperator, "/stop", nil)
	telegramAwait(t, bot, "stopped by the operator")
}
