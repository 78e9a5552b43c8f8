package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rotamq/rota/internal/cluster"
)

type clusterRecoverCommand struct {
	storeFlags
	From []string `placeholder:"DIR" sep:"none" help:"Another survivor's data directory, or a copy of it, to take better replicas from. May be repeated."`
	Yes  bool     `help:"Carry it out. Without this it only says what it would do."`
}

func (c *clusterRecoverCommand) Run(parent *clusterCommand) error {
	if parent.JSON {
		return errors.New("recover has no JSON output")
	}
	recovery, err := cluster.PlanRecovery(c.Data, c.From)
	if err != nil {
		return err
	}
	defer recovery.Close()
	if err := parent.print(nil, func(t *table) { t.recovery(recovery) }); err != nil {
		return err
	}
	if !c.Yes {
		return errors.New("nothing is changed; if the majority is lost for good, run this again with --yes")
	}
	if err := recovery.Run(); err != nil {
		return fmt.Errorf("%w; recover again before you start the node", err)
	}
	_, err = fmt.Printf("Recovered. Start %s, and then the other nodes with empty data directories.\n", recovery.Node)
	return err
}

func (t *table) recovery(r *cluster.Recovery) {
	t.row(r.Node + " becomes the only node of its cluster.")
	if r.Dropped != nil {
		t.row("These can come back only with empty data directories: " + strings.Join(r.Dropped, ", ") + ".")
	}
	t.row()
	t.row("PARTITION", "TERM", "ENTRIES", "TAKEN FROM")
	for i, source := range r.Partitions {
		t.row(i, source.Term, source.Index, source.Data)
	}
	t.row()
	t.row("What may be lost:")
	if lost := r.Lost(); lost != nil {
		t.row(fmt.Sprintf("- ALL MESSAGES of partitions %v, of which there is no usable replica here. Give other survivors' directories with --from.", lost))
	}
	for i, source := range r.Partitions {
		for _, err := range source.Unusable {
			t.row(fmt.Sprintf("- What only an unusable replica of partition %d has: %v.", i, err))
		}
	}
	if r.Damage != nil {
		t.row(fmt.Sprintf("- The end of the metadata, as %v. A subscription that it had is deleted with its messages.", r.Damage))
	}
	since := "this node's last record"
	if !r.Latest.IsZero() {
		since = r.Latest.UTC().Format(time.RFC3339)
	}
	t.row("- Subscriptions, sessions, policies and retained messages that changed after " + since + ".")
	t.row("- Acknowledged messages that had not reached these replicas, and parts of transactions.")
	t.row("Messages whose acknowledgement is lost are delivered again, even at QoS 2.")
}
