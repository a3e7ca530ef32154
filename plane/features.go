package plane

import (
	"errors"
	"net"
	_ "time/tzdata" // schedules name their zones, and a small machine may have no list of them

	"github.com/squadplane/squad/plane/internal/admin/backup"
	"github.com/squadplane/squad/plane/internal/admin/history"
	"github.com/squadplane/squad/plane/internal/admin/info"
	"github.com/squadplane/squad/plane/internal/admin/screen"
	"github.com/squadplane/squad/plane/internal/admin/share"
	"github.com/squadplane/squad/plane/internal/automation/hours"
	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/internal/automation/schedule"
	"github.com/squadplane/squad/plane/internal/automation/trigger"
	"github.com/squadplane/squad/plane/internal/channel/email"
	"github.com/squadplane/squad/plane/internal/channel/mail"
	"github.com/squadplane/squad/plane/internal/channel/outlook"
	"github.com/squadplane/squad/plane/internal/channel/telegram"
	"github.com/squadplane/squad/plane/internal/channel/webhook"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	"github.com/squadplane/squad/plane/internal/fleet/hosts/manage"
	"github.com/squadplane/squad/plane/internal/fleet/runbook"
	"github.com/squadplane/squad/plane/internal/fleet/runnable"
	"github.com/squadplane/squad/plane/internal/fleet/sshtools"
	"github.com/squadplane/squad/plane/internal/reach/grant"
	"github.com/squadplane/squad/plane/internal/reach/ports"
	"github.com/squadplane/squad/plane/internal/reach/proxy"
	"github.com/squadplane/squad/plane/internal/reach/repo"
	"github.com/squadplane/squad/plane/internal/reach/web"
	"github.com/squadplane/squad/plane/internal/team/notes"
	"github.com/squadplane/squad/plane/internal/team/squad"
	"github.com/squadplane/squad/plane/internal/tools/builtin"
	"github.com/squadplane/squad/plane/internal/tools/code"
	"github.com/squadplane/squad/plane/internal/tools/levels"
	"github.com/squadplane/squad/plane/internal/tools/mcp"
	"github.com/squadplane/squad/plane/internal/tools/memory"
	"github.com/squadplane/squad/plane/internal/workspace/checkpoint"
	"github.com/squadplane/squad/plane/internal/workspace/localdir"
	"github.com/squadplane/squad/plane/internal/workspace/shell"
	"github.com/squadplane/squad/plane/internal/workspace/soul"
	"github.com/squadplane/squad/sandbox"
)

// InstallAll installs every feature. Sandboxes run on runtime, and a restore calls restart.
func (p *Plane) InstallAll(runtime sandbox.Runtime, restart func()) error {
	// These come first because other features use them.
	boxes := sandboxes.New(runtime, p.Settings, p.Agents, p.Feed, p.Turns.Progress)
	souls := soul.New(soul.Deps{DB: p.DB, Agents: p.Agents, Log: p.Log, Feed: p.Feed, Desk: p.Desk, Read: boxes.ReadGlob})
	checkpoints := checkpoint.New(checkpoint.Deps{
		Dir: p.Dir, DB: p.DB, Agents: p.Agents, Log: p.Log, Feed: p.Feed, Gate: p.Gate, Models: p.Models, Turns: p.Turns, Boxes: boxes,
	})
	grants, grantsErr := grant.New(grant.Deps{Settings: p.Settings, Secrets: p.Secrets, Agents: p.Agents, Feed: p.Feed, Network: p.Network})
	repos, reposErr := repo.New(repo.Deps{Settings: p.Settings, Secrets: p.Secrets, Agents: p.Agents, Grants: grants})
	egress, proxyErr := proxy.New(p.DB, p.Secrets, grants)
	rota, rotaErr := hours.New(p.Settings)
	if err := errors.Join(grantsErr, reposErr, proxyErr, rotaErr); err != nil {
		return err
	}
	boxes.UseProxy(egress.Authority(), egress.Serve)
	jobs := job.New(job.Deps{
		DB: p.DB, Settings: p.Settings, Agents: p.Agents, Log: p.Log, Inbox: p.Inbox, Feed: p.Feed, Gate: p.Gate, Turns: p.Turns,
		Outbox: p.Outbox, Rota: rota, CheckHost: grant.CheckTarget,
	})
	triggers := trigger.New(trigger.Deps{DB: p.DB, Agents: p.Agents, Jobs: jobs})
	mailTools := mail.New(mail.Deps{WriteFile: boxes.WriteFile, Zone: rota.Location})
	fleet := hosts.New(hosts.Deps{DB: p.DB, Settings: p.Settings, Secrets: p.Secrets, Agents: p.Agents, Log: p.Log, Desk: p.Desk, Turns: p.Turns})

	var failed error
	loaded := func(f feature.Feature, err error) feature.Feature {
		failed = errors.Join(failed, err)
		return f
	}
	p.Install(
		levels.New(p.Gate, p.Settings),
		builtin.New(boxes, grants),
		info.New(info.Deps{
			Dir: p.Dir, DB: p.DB, Agents: p.Agents, Meter: p.Meter, Gate: p.Gate, Models: p.Models,
			Facts: func() []feature.Fact { return p.facts },
		}),
		boxes.Feature,
		souls.Feature,
		shell.New(shell.Deps{Agents: p.Agents, Boxes: boxes, Watcher: souls}),
		memory.New(p.DB, p.Agents),
		code.New(code.Deps{DB: p.DB, Settings: p.Settings, Boxes: boxes}),
		checkpoints.Feature,
		localdir.New(localdir.Deps{DB: p.DB, Agents: p.Agents, Boxes: boxes, Checkpoints: checkpoints}),
		grants.Feature,
		repos.Feature,
		web.New(web.Deps{DB: p.DB, Settings: p.Settings, Secrets: p.Secrets, Meter: p.Meter, Network: p.Network, Grants: grants}),
		loaded(ports.New(ports.Deps{DB: p.DB, Settings: p.Settings, Agents: p.Agents, Feed: p.Feed, Boxes: boxes})),
		mcp.New(mcp.Deps{
			DB: p.DB, Settings: p.Settings, Secrets: p.Secrets, Agents: p.Agents, Log: p.Log, Feed: p.Feed, Gate: p.Gate, Boxes: boxes,
			Network: p.Network, Grants: grants,
		}),
		jobs.Feature,
		loaded(schedule.New(schedule.Deps{
			DB: p.DB, Settings: p.Settings, Agents: p.Agents, Inbox: p.Inbox, Turns: p.Turns, Outbox: p.Outbox, Rota: rota, Jobs: jobs,
		})),
		triggers.Feature,
		rota.Feature,
		webhook.New(webhook.Deps{
			DB: p.DB, Settings: p.Settings, Secrets: p.Secrets, Agents: p.Agents, Feed: p.Feed, Turns: p.Turns, Triggers: triggers,
		}),
		telegram.New(telegram.Deps{
			DB: p.DB, Settings: p.Settings, Secrets: p.Secrets, Agents: p.Agents, Feed: p.Feed, Desk: p.Desk, Turns: p.Turns, Outbox: p.Outbox,
			Transport: p.Network.Configured(),
		}),
		notes.New(notes.Deps{DB: p.DB, Settings: p.Settings, Agents: p.Agents, Meter: p.Meter, Desk: p.Desk, Turns: p.Turns, Outbox: p.Outbox}),
		mailTools.Feature,
		email.New(email.Deps{
			DB: p.DB, Settings: p.Settings, Secrets: p.Secrets, Agents: p.Agents, Feed: p.Feed, Desk: p.Desk, Turns: p.Turns, Outbox: p.Outbox,
			Triggers: triggers, Mail: mailTools, Network: p.Network,
			Finder: email.Finder{DNS: net.DefaultResolver, Web: p.Network.Configured()},
		}),
		loaded(outlook.New(outlook.Deps{
			DB: p.DB, Settings: p.Settings, Secrets: p.Secrets, Agents: p.Agents, Feed: p.Feed, Outbox: p.Outbox, Triggers: triggers,
			Mail: mailTools, Transport: p.Network.Configured(),
		})),
		share.New(share.Deps{DB: p.DB, Settings: p.Settings, Desk: p.Desk, Outbox: p.Outbox, HasKeys: grants.HasPrivate}),
		fleet.Feature,
		sshtools.New(sshtools.Deps{Dir: p.Dir, Settings: p.Settings, Boxes: boxes, Hosts: fleet}),
		manage.New(manage.Deps{Settings: p.Settings, Secrets: p.Secrets, Agents: p.Agents, Hosts: fleet}),
		runnable.New(runnable.Deps{DB: p.DB, Settings: p.Settings, Secrets: p.Secrets, Agents: p.Agents, Gate: p.Gate, Hosts: fleet, Jobs: jobs}),
		runbook.New(runbook.Deps{Settings: p.Settings, Jobs: jobs, Turns: p.Turns}),
		loaded(squad.New(squad.Deps{
			DB: p.DB, Settings: p.Settings, Agents: p.Agents, Log: p.Log, Inbox: p.Inbox, Feed: p.Feed, Meter: p.Meter, Gate: p.Gate,
			Turns: p.Turns, Outbox: p.Outbox, Boxes: boxes, Repos: repos,
		})),
		backup.New(backup.Deps{
			Dir: p.Dir, DB: p.DB, Settings: p.Settings, Secrets: p.Secrets, Agents: p.Agents, Feed: p.Feed, Boxes: boxes,
			Folders: []string{checkpoint.Folder}, Restart: restart,
		}),
		screen.New(p.Settings),
		history.New(history.Deps{
			DB: p.DB, Settings: p.Settings, Agents: p.Agents, Log: p.Log, Feed: p.Feed, Meter: p.Meter, Turns: p.Turns,
			Remove: boxes.RemoveAll,
		}),
		feature.Feature{Commands: []command.Command{command.Delete(p.Agents)}},
		freeMemoryAtRest(),
	)
	// Its description lists the commands, so it comes after them all.
	p.Gate.Add(p.Commands.Tool())
	return failed
}
