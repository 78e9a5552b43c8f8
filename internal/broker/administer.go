package broker

import (
	"errors"
	"net/netip"
	"time"

	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/admin"
	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/config"
)

const adminLoginTimeout = 10 * time.Second

// Administer makes port serve the broker, with the guard that it was started
// with. A reload reads the settings with load. Call it once, before Reload.
func (b *Broker) Administer(port *admin.Server, guard admin.Guard, load func() (config.Settings, error)) error {
	b.adminPort, b.load = port, load
	if err := port.Register(b.Collector()); err != nil {
		return err
	}
	if err := b.administerCluster(); err != nil {
		return err
	}
	b.setGuard(guard)
	if b.cluster != nil {
		port.SetCondition(b.ready)
	}
	port.SetReady(b)
	return nil
}

func (b *Broker) setGuard(guard admin.Guard) {
	if guard.Login != nil {
		guard.Login = func(from netip.Addr, user, password string) error {
			err := b.gate.LoginAdmin(time.Now().Add(adminLoginTimeout), from, user, password)
			if errors.Is(err, access.ErrBusy) {
				return api.Errorf(api.Unavailable, "%v", err)
			}
			return err
		}
	}
	b.adminPort.SetGuard(guard)
}
