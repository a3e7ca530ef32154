package plane

import (
	"github.com/squadplane/squad/plane/internal/admin/info"
	"github.com/squadplane/squad/plane/internal/reach/proxy"
	"github.com/squadplane/squad/plane/internal/reach/repo"
)

func (w *wiring) plugReach() (err error) {
	if w.repos, err = repo.New(w.turns, w.grants); err != nil {
		return err
	}
	proxy, err := proxy.New(w.turns.DB, w.turns.Secrets, w.grants)
	if err != nil {
		return err
	}
	w.boxes.UseProxy(proxy.Authority(), proxy.Serve)
	w.commands.Add(w.grants.Command(), w.repos.Command())
	w.board.Add(info.Fact{Label: "reach", Tell: w.grants.Describe}, info.Fact{Label: "repositories", Tell: w.repos.Describe})
	w.services = append(w.services, w.grants, w.repos)
	return nil
}
