package emulate

// Cut takes all links of a site down, as one of the topology's events would. Any goroutine may call it.
func (r *Run) Cut(site string) { r.sites.network.Cut(site) }

// Heal undoes one Cut.
func (r *Run) Heal(site string) {
	r.sites.network.Heal(site)
	r.sites.redial(site)
}
