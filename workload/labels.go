package workload

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"moesim/internal/trace"
)

// otherClass takes a trace's requests that have no label, and those beyond the limit on classes.
const otherClass = "other"

// className returns the class that a label names.
func className(l trace.Label) string {
	if l.Class == "" && l.HasPriority {
		return fmt.Sprintf("priority %d", l.Priority)
	}
	return cmp.Or(l.Class, otherClass)
}

// classOf finds a label's class by its name or, if it has none, by its priority. It returns -1 if there is none.
func classOf(classes []Class, l trace.Label) int {
	return slices.IndexFunc(classes, func(k Class) bool {
		if l.Class == "" && l.HasPriority {
			return k.Priority == int(l.Priority) && k.Name != otherClass
		}
		return strings.EqualFold(k.Name, cmp.Or(l.Class, otherClass))
	})
}

// classify gives a traced request its class and priority.
func classify(r *Request, classes []Class, l trace.Label) {
	if len(classes) > 0 {
		r.Class = classOf(classes, l)
		if r.Class < 0 {
			r.Class = max(classOf(classes, trace.Label{}), 0)
		}
		r.Priority = classes[r.Class].Priority
	}
	if l.HasPriority {
		r.Priority = int(l.Priority)
	}
}

// A Census is the classes that a workload's requests fall into.
type Census struct {
	// Classes are the workload's own, and then any others that its trace has.
	Classes []Class
	// Absent names those of its own that its trace lacks.
	Absent []string
	// Prioritized means that requests differ in priority.
	Prioritized bool
}

// Census reads the whole of a trace that has a column of classes or priorities.
func (c Config) Census() (Census, error) {
	census := Census{Classes: slices.Clone(c.Classes)}
	if c.Trace == "" {
		census.Prioritized = slices.ContainsFunc(c.Classes, func(k Class) bool { return k.Priority != c.Classes[0].Priority })
		return census, nil
	}
	seen, first := map[int]bool{}, 0
	labelled, err := c.eachLabel(func(l trace.Label) {
		var r Request
		classify(&r, c.Classes, l)
		if len(seen) == 0 {
			first = r.Priority
		}
		seen[census.place(l)] = true
		census.Prioritized = census.Prioritized || r.Priority != first
	})
	if err == nil && !labelled && c.Classes != nil {
		return census, fault("classes", "%s has no column that says which class a request is of", c.Trace).
			Try("add a column named class or priority, or remove the classes")
	}
	for i, k := range c.Classes {
		if !seen[i] {
			census.Absent = append(census.Absent, k.Name)
		}
	}
	slices.SortStableFunc(census.Classes[len(c.Classes):], func(a, b Class) int { return cmp.Compare(a.Priority, b.Priority) })
	if len(census.Classes) == 1 {
		census.Classes = c.Classes
	}
	return census, err
}

// eachLabel visits the label of each of a trace's requests, if it has labels.
func (c Config) eachLabel(visit func(trace.Label)) (labelled bool, err error) {
	if c.Recorded != nil {
		labelled = slices.ContainsFunc(c.Recorded.All, func(s trace.Session) bool {
			return slices.ContainsFunc(s.Turns, func(t trace.Turn) bool { return t.Label != trace.Label{} })
		})
		for i := 0; labelled && i < len(c.Recorded.All); i++ {
			for _, turn := range c.Recorded.All[i].Turns {
				visit(turn.Label)
			}
		}
		return labelled, nil
	}
	source, err := openReplay(c)
	if err != nil {
		return false, err
	}
	defer source.Close()
	var r Request
	for n := 0; source.Labelled() && n < cmp.Or(c.Requests, MaxRequests) && source.next(&r); n++ {
		visit(source.label)
	}
	return source.Labelled(), source.err
}

// place returns the class of a label, and adds one if need be.
func (c *Census) place(l trace.Label) int {
	if len(c.Classes) >= maxClasses && classOf(c.Classes, l) < 0 {
		l = trace.Label{}
	}
	if i := classOf(c.Classes, l); i >= 0 {
		return i
	}
	c.Classes = append(c.Classes, Class{Name: className(l), Priority: int(l.Priority)})
	return len(c.Classes) - 1
}

// checkLabels checks the classes' priorities, and that those of a trace say nothing of content.
func (c Config) checkLabels() (p problems) {
	for i, k := range c.Classes {
		p.within("classes.priority", float64(k.Priority), -math.MaxInt32, math.MaxInt32)
		if c.Trace == "" {
			continue
		}
		if k != (Class{Name: k.Name, Priority: k.Priority, SLO: k.SLO}) {
			p.add(fault("classes", "a trace gives each request's content, so class %d can have only a name, a priority and an SLO", i+1))
		}
		if k.Name == "" || classOf(c.Classes[:i], trace.Label{Class: k.Name}) >= 0 {
			p.add(fault("classes.name", "class %d needs a name of its own", i+1).Try("use the one that the trace has for it"))
		}
	}
	if c.Trace != "" && len(c.Classes) > maxClasses+1 {
		p.add(fault("classes", "%d classes are over the limit of %d", len(c.Classes), maxClasses))
	}
	return p
}
