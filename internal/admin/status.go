package admin

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/version"
)

func (c *call) figures() (any, error) { return c.backend.Figures() }

func (c *call) status() (any, error) {
	figures, err := c.backend.Figures()
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // the name is only for show
	up := int64(figures.Time.Sub(figures.Started) / time.Second)
	server := api.ServerStatus{
		Name:              host,
		UID:               fmt.Sprintf("%08x", uint32(xxhash.Sum64String(host+c.server.addr.String()))),
		Status:            "Running",
		State:             1,
		StateDescription:  "Running (production)",
		ServerTime:        figures.Time,
		UpTimeSeconds:     up,
		UpTimeDescription: fmt.Sprintf("%d days %d hours %d minutes %d seconds", up/86400, up/3600%24, up/60%60, up%60),
		Version:           version.String(),
		Warnings:          append([]string{}, c.backend.Warnings()...),
	}
	inactive := orderedObject{{"Status", "Inactive"}, {"Enabled", false}}
	var cluster any = inactive
	if c.nodes != nil {
		cluster = c.describeCluster(&server)
	}
	components := orderedObject{{"Server", server}, {"Cluster", cluster}}
	for _, name := range []string{"HighAvailability", "Plugin", "MQConnectivity", "SNMP"} {
		components = append(components, field{name, inactive})
	}
	if only := c.PathValue("Component"); only != "" {
		components = slices.DeleteFunc(components, func(f field) bool { return f.name != only })
		if len(components) == 0 {
			return nil, api.Errorf(api.BadRoute, "%.100q is not a component", only)
		}
	}
	return append(orderedObject{{"Version", api.Version}}, components...), nil
}
