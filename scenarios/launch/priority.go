package launch

import "moesim/engine"

// readSGLangPriorities reads SGLang's switches. Unlike a scenario, it lets higher values lead unless it is told not to.
func readSGLangPriorities(s *server) {
	const enable = "enable-priority-scheduling"
	if !s.on(enable) {
		return
	}
	s.set("engine.scheduling_policy", string(engine.ByPriority), enable)
	if !s.on("schedule-low-priority-values-first") {
		s.set("engine.priority_first", engine.HighFirst, enable)
	}
}

func writeSGLangPriorities(w *writer) {
	e := &w.engine
	if e.SchedulingPolicy != engine.ByPriority {
		return
	}
	w.line("--enable-priority-scheduling")
	w.lineIf(e.PriorityFirst != engine.HighFirst, "--schedule-low-priority-values-first")
	w.lineIf(!e.PriorityPreemption, "--disable-priority-preemption")
	w.lineIf(e.PriorityMargin != e.Defaults().PriorityMargin, "--priority-scheduling-preemption-threshold", e.PriorityMargin)
}
