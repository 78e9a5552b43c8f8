package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const variantNames = "rota, tls, policies, replicas, dispatch, churn, idle-globs or idle-filters"

// variantBars are the shares of its rate that Rota aims to keep in some variants.
var variantBars = map[string]float64{"churn=10000": 0.8}

// vary returns the options with a variant's changes, such as "tls=true,policies=1000".
func (o options) vary(variant string) (options, error) {
	for change := range strings.SplitSeq(variant, ",") {
		name, value, _ := strings.Cut(change, "=")
		var err error
		switch name, value = strings.TrimSpace(name), strings.TrimSpace(value); name {
		case "rota":
			if o.executable, err = exec.LookPath(value); err == nil {
				o.executable, err = filepath.Abs(o.executable) // it runs in a directory of its own
			}
		case "tls":
			o.TLS, err = strconv.ParseBool(value)
		case "policies":
			o.Policies, err = strconv.Atoi(value)
		case "replicas":
			o.Replicas, err = strconv.Atoi(value)
		case "dispatch":
			o.Load.Dispatch = &value
		case "churn":
			o.Load.Churn = new(int)
			*o.Load.Churn, err = strconv.Atoi(value)
		case "idle-globs":
			o.Load.IdleGlobs = new(int)
			*o.Load.IdleGlobs, err = strconv.Atoi(value)
		case "idle-filters":
			o.Load.IdleFilters = new(int)
			*o.Load.IdleFilters, err = strconv.Atoi(value)
		default:
			err = fmt.Errorf("%q is not %s", name, variantNames)
		}
		if err != nil {
			return o, err
		}
	}
	return o, o.check()
}

// variantContenders returns a contender for each variant of Rota, once it is
// sure that they can run every trial.
func (r *runner) variantContenders(trials []trial) ([]contender, error) {
	var all []contender
	for i, variant := range r.opts.Variants {
		if slices.Contains(r.opts.Variants[:i], variant) {
			return nil, fmt.Errorf("--variant %q is given twice", variant)
		}
		opts, err := r.opts.vary(variant)
		for _, t := range trials {
			if err == nil {
				t, err = t.under(opts)
			}
			if err == nil {
				err = t.checkDescriptors(r.settings.Descriptors)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("--variant %q: %w", variant, err)
		}
		c := ownContender(opts)
		c.Name, c.variant = variant, true
		all = append(all, c)
	}
	return all, nil
}

// wantsKeys reports whether any contender dispatches by key. Then the messages
// of all carry keys, so that only the dispatch differs.
func (o options) wantsKeys() bool {
	byKey := func(o options) bool { return o.Load.Dispatch != nil && *o.Load.Dispatch == "by-key" }
	return byKey(o) || slices.ContainsFunc(o.Variants, func(variant string) bool {
		varied, _ := o.vary(variant) // variantContenders reports the error
		return byKey(varied)
	})
}
