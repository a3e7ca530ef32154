package plane

// plugs lists the features, in the order in which their tools, prompt sections and commands are shown.
func (w *wiring) plugs() []func() error {
	return []func() error{
		w.plugMemory, w.plugWorkspace, w.plugReach, w.plugWeb, w.plugMCP,
		w.plugJobs, w.plugTelegram, w.plugTeam, w.plugEmail, w.plugOutlook,
		w.plugHosts, w.plugRunnables, w.plugCrew, w.plugUpkeep, w.plugBackup, w.plugConsole, w.plugRest,
	}
}
