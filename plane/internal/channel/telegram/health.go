package telegram

import (
	"context"
	"fmt"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/doctor"
)

// healthCheck tries each bot's token, and says which bots cannot listen or have nobody to listen to.
func (t *telegram) healthCheck(ctx context.Context) (string, error) {
	keys, err := t.DB.Read(func(tx *store.Tx) ([]store.Key, error) { return bots.Keys(tx, store.Range{}), nil })
	if err != nil {
		return "", err
	}
	return doctor.Each(keys, func(key store.Key) (string, error) { return t.checkBot(ctx, key.FirstName()) })
}

func (t *telegram) checkBot(ctx context.Context, name string) (string, error) {
	rec, err := t.find(name)
	if rec == nil {
		return "", err
	}
	c, err := t.client(name, rec.ID)
	if err == nil {
		_, err = call[user](ctx, c, "getMe", params{})
	}
	if err != nil {
		return "", fmt.Errorf("%s's bot does not work (%w); check the network, or give it a new token with `squad do %[1]s /telegram token`", name, err)
	}
	switch about, err := t.info(name); {
	case err != nil:
		return "", err
	case about.GetProblem() != "":
		return "", fmt.Errorf("%s's bot gets no messages (%s); stop whatever else uses @%s", name, about.GetProblem(), rec.Username)
	case rec.Operator.ID == 0:
		return "", fmt.Errorf("no account is paired with %s's bot; run `squad do %[1]s /telegram pair`", name)
	}
	return name + " is @" + rec.Username, nil
}
