package launch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"moesim/engine"
	"moesim/model"
	"moesim/sim"
)

func (c call) server(m *model.Model) *server {
	s := &server{dialect: c.dialect, model: m, disk: c.disk, release: engine.Profile{Name: c.dialect.engine}}
	if _, err := (engine.Profile{Name: c.dialect.engine, Version: c.version}).CheckVersion(); err == nil {
		s.release.Version = c.version
	}
	for _, o := range c.options {
		s.options = append(s.options, new(*o))
	}
	return s
}

// servers reads each command, and returns one server for each set of like replicas.
func (p *Pasted) servers(m *model.Model) ([]*server, error) {
	var starting, joining []*server
	for _, c := range p.script.calls {
		s := c.server(m)
		s.take("model model-path")
		s.read()
		if s.problems != nil {
			return nil, errors.Join(s.problems...)
		}
		if c.replicas > 0 {
			s.layout.Replicas = max(s.layout.Replicas, 1) * c.replicas
		}
		if s.joins {
			joining = append(joining, s)
		} else {
			starting = append(starting, s)
		}
	}
	var kept []*server
	for _, s := range slices.Concat(starting, joining) {
		if !slices.ContainsFunc(kept, func(earlier *server) bool { return earlier.absorbs(s) }) {
			s.ports = []string{s.port()}
			kept = append(kept, s)
		}
	}
	return kept, nil
}

func (s *server) port() string {
	if o := s.find("port"); o != nil {
		return o.value
	}
	return ""
}

// absorbs reports whether another command starts more of this server: another of its nodes, itself again,
// or on another port a further replica, which it then counts.
func (s *server) absorbs(other *server) bool {
	own, others := s.layout, other.layout
	own.Replicas, others.Replicas = 0, 0
	if s.dialect != other.dialect || s.role != other.role || own != others {
		return false
	}
	if other.joins {
		return true
	}
	alike := slices.EqualFunc(s.settings, other.settings, func(a, b setting) bool { return a.key == b.key && a.value == b.value })
	if !alike || s.role == eitherSide {
		return false
	}
	if slices.Contains(s.ports, other.port()) { // on another machine, or after the first has ended
		s.notes = append(s.notes, "the same server is started again, and counts once; set layout.replicas if those are replicas")
		return true
	}
	s.ports = append(s.ports, other.port())
	s.layout.Replicas = max(s.layout.Replicas, 1) + max(other.layout.Replicas, 1)
	return true
}

// sides picks the servers to simulate. The prefill side is nil unless there are two.
func sides(servers []*server) (serve, prefill *server, notes []string) {
	first := func(role sim.Role, except *server) *server {
		for _, s := range servers {
			if s.role == role && s != except {
				return s
			}
		}
		return nil
	}
	prefill = cmp.Or(first(sim.Prefill, nil), first(eitherSide, nil))
	serve = cmp.Or(first(sim.Decode, nil), first(eitherSide, prefill), first("", nil))
	used := 2
	if serve == nil || prefill == nil || serve.role == "" && prefill.role == eitherSide {
		serve, prefill, used = servers[0], nil, 1
	} else if prefill.role == eitherSide {
		notes = append(notes, "the commands do not say which side is which, so the first is taken as prefill")
	}
	if len(servers) > used {
		notes = append(notes, fmt.Sprintf("of the %d commands, only %d can be used; set layout.replicas if the rest start replicas", len(servers), used))
	}
	return serve, prefill, notes
}
