package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/proto/dial"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/proto/statedir"
)

// showsFormat1 checks what the store and the backup both hold, whatever the date.
func showsFormat1(t *testing.T, p *planetest.Format1) {
	t.Helper()
	planetest.Contains(t, p.Squad("transcript", "scout"), "CANARY-CONVERSATION", "‹telegram› THREAD-EARLIER", "entries 5 to 46 are condensed", "CANARY-SUMMARY", "THREAD-LATER")
	planetest.Contains(t, p.Squad("logs", "clerk", "--no-follow"), "the answer was drafted in outlook")
	planetest.Contains(t, p.Squad("key", "ls"), "DEPLOY_KEY", "EMAIL_PASSWORD", "WEBHOOK_CI")
	for _, c := range [][]string{
		{"scout", "/memory", "CANARY-PINNED", "2 in all, 1 pinned"},
		{"scout", "/memory search spare", "CANARY-NOTE"},
		{"scout", "/telegram", "@n7001_bot", "account 5000000001"},
		{"clerk", "/history", "A filed conversation."},
		{"clerk", "/schedule", "digest", "2099-01-01 08:00", "2027-02-04"},
		{"clerk", "/trigger", "outage", "nap", "bugs"},
		{"clerk", "/trigger show bugs", "waiting"},
		{"clerk", "/serve", "8123"},
		{"clerk", "/email", "plane+clerk@example.com"},
		{"clerk", "/outlook", "owner@example.com"},
		{"clerk", "/team", "peer"},
		{"lead", "/squad", "lead-docs", "stalled"},
		{"lead", "/schedule show split", "done"},
	} {
		planetest.Contains(t, p.Squad("do", c[0], c[1]), c[2:]...)
	}
}

func TestAFormat1StoreShowsWhatItHeldAndCarriesOn(t *testing.T) {
	t.Parallel()
	p := planetest.StartFormat1(t, planetest.Obey, planetest.NoDocker)
	showsFormat1(t, p)
	planetest.Contains(t, p.AwaitCard("peer").GetTitle(), "trust the SSH key of fresh")
	if clerk := p.Agent("clerk"); clerk.GetActivity() != squadv1.Activity_ACTIVITY_BLOCKED || clerk.GetQueued() != 1 {
		t.Errorf("clerk is %v", clerk)
	}

	// The bot's token is a secret, and the answer's destination has been migrated.
	p.Squad("release")
	if sent := telegramAwait(t, p.ClerkBot, "UNSENT-ANSWER"); sent.Chat != planetest.Format1Operator {
		t.Errorf("the answer went to %d", sent.Chat)
	}
	p.Squad("approve", p.AwaitCard("clerk").GetId())
	notesAwait(t, p.Plane, "clerk", "today (UTC)")
	notesAwait(t, p.Plane, "clerk", "QUEUED-MESSAGE")
	planetest.Contains(t, p.Squad("do", "clerk", "/trigger show nap"), "outcome is unknown")
}

func TestAFormat1BackupIsRestoredWhole(t *testing.T) {
	t.Parallel()
	p := planetest.RestoreFormat1(t, planetest.Obey)
	showsFormat1(t, p)
	planetest.Contains(t, p.Sh("scout", "cat canary.txt"), "CANARY-FILE")
	planetest.Contains(t, p.Squad("do", "scout", "/diff"), "+CANARY-FILE")

	p.Squad("release")
	p.ScoutBot.Write(planetest.Format1Member, planetest.Format1Group, "Still there?", nil)
	if sent := telegramAwait(t, p.ScoutBot, "Still there?"); sent.Chat != planetest.Format1Group {
		t.Errorf("the answer went to %d", sent.Chat)
	}
}

func TestAnUpdateThatRollsBackUndoesItsMigration(t *testing.T) {
	t.Parallel()
	p := planetest.Unstarted(t, connectCopy(t), planetest.Obey, connectManagers, planetest.NoDocker)
	p.Squad("connect", "--here", "--service", "systemd")
	p.Adopt()
	planetest.Halt(t, p.State)
	planetest.UnpackFormat1(t, p.State)
	original := ok(os.ReadFile(filepath.Join(p.State, statedir.StoreName)))

	// Both releases run today's squadd. The installed one first copies the store that it is given.
	// The new one migrates the store, and then fails because a folder is in its socket's place.
	squadd, socket := filepath.Join(planetest.Bin(t), "squadd"), dial.TrialSocket(p.State)
	planetest.Must(t, os.Remove(filepath.Join(p.Bin, "squadd")))
	planetest.Must(t, os.WriteFile(filepath.Join(p.Bin, "squadd"), []byte("#!/bin/sh\n"+`cp "$2/squad.db" "$HOME/given"; exec `+squadd+` "$@"`), 0o755))
	failing := updateStubs(`mkdir -p ` + socket + `/full; ` + squadd + ` "$@"; rm -r ` + socket + `; cp "$2/squad.db" "$HOME/migrated"; exit 1`)
	planetest.Contains(t, p.Refused("update", "--from", updateRelease(t, "v2.0.0", failing)), "rolled back")

	if migrated := ok(os.ReadFile(filepath.Join(p.Home(), "migrated"))); !bytes.Contains(migrated, fmt.Appendf(nil, `{"format":%d,`, store.Format)) {
		t.Error("the new release did not migrate the store")
	}
	if !bytes.Equal(ok(os.ReadFile(filepath.Join(p.Home(), "given"))), original) {
		t.Error("the old release did not get its store back")
	}
	planetest.Contains(t, p.Squad("transcript", "scout"), "CANARY-CONVERSATION")
}
