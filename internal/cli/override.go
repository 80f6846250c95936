package cli

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cupo/cupo/internal/admin/api"
	"github.com/cupo/cupo/internal/admin/client"
	"github.com/cupo/cupo/policy"
)

type overrideFlags struct {
	remoteFlags
	plan, note, lasts, until string
	exempt, blocked, remove  bool
}

func overrideCommand() *cobra.Command {
	var f overrideFlags
	cmd := &cobra.Command{
		Use:   "override [KEY [LIMIT=QUOTA...]]",
		Short: "Give a caller other terms on a running server",
		Long: `Give a caller quotas or a plan, or make it exempt or blocked. It keeps its usage.
What you do not name stays as it is, but a change between quotas, exempt and
blocked starts afresh. With only KEY, show its override; with nothing, list all.

` + keyHelp,
		Example: `  cupo override "$KEY" minute=600 --for 7d --note "ticket 4711"
  cupo override 203.0.113.0/24 --blocked
  cupo override "$KEY" --remove`,
		RunE: f.run,
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.plan, "plan", "", "put the caller on one of the policy's plans, by `NAME`")
	flags.BoolVar(&f.exempt, "exempt", false, "stop counting the caller")
	flags.BoolVar(&f.blocked, "blocked", false, "answer the caller with 403")
	flags.StringVar(&f.lasts, "for", "", "end the override after this `LENGTH`: 24h, 7d, or ever")
	flags.StringVar(&f.until, "until", "", "end it at this `TIME`: 2027-03-01, \"2027-03-01 18:00\" or RFC 3339")
	flags.StringVar(&f.note, "note", "", "`TEXT` that says why")
	flags.BoolVar(&f.remove, "remove", false, "give the caller the policy's terms again")
	typedOnly(flags, "plan", "exempt", "blocked", "for", "until", "note", "remove")
	return cmd
}

func (f *overrideFlags) run(cmd *cobra.Command, args []string) error {
	change, err := f.amendment(cmd.Flags(), args[min(1, len(args)):])
	switch {
	case len(args) > 0 && !f.isKey && quotaPattern.MatchString(args[0]):
		return usageErrorf("KEY comes before LIMIT=QUOTA; if a key is spelled like that, add --key")
	case err != nil:
		return err
	case len(args) == 0 && (f.remove || !change.empty()):
		return usageErrorf("missing KEY")
	case f.remove && !change.empty():
		return usageErrorf("--remove takes the whole override away, and goes with no other terms")
	case len(args) == 0:
		return f.list(cmd)
	}
	who, err := f.subject(cmd, args[0])
	if err != nil {
		return err
	}
	server, err := f.connect(cmd)
	if err != nil {
		return err
	}
	standing, err := server.Caller(cmd.Context(), who.Ref)
	if err != nil {
		return err
	}
	old := standing.Override
	switch {
	case !change.empty():
		err = server.amend(who, old, change)
	case old == nil:
		cmd.PrintErrln("This caller has no override of its own; 'cupo override' lists those who have.")
		fallthrough
	case !f.remove:
		return server.print(standing, client.CallerTable(standing, time.Now()))
	default:
		err = server.RemoveOverride(cmd.Context(), who.Ref)
	}
	if err != nil {
		return err
	}
	if old != nil {
		cmd.PrintErrf("Was:      %s, note %q\n", client.Terms(*old), old.Note)
	}
	return server.showChanged(who)
}

func (f *overrideFlags) list(cmd *cobra.Command) error {
	server, err := f.connect(cmd)
	if err != nil {
		return err
	}
	all, err := server.Overrides(cmd.Context())
	if err != nil {
		return err
	}
	return server.print(all, client.OverridesTable(all))
}

// An amendment is the terms that were typed. Those that are nil stay as they are.
type amendment struct {
	quotas          map[string]int64
	plan, note      *string
	expires         *time.Time
	exempt, blocked bool
}

func (a amendment) setsQuotas() bool { return len(a.quotas) > 0 || a.plan != nil && *a.plan != "" }
func (a amendment) setsTerms() bool  { return a.setsQuotas() || a.exempt || a.blocked }
func (a amendment) empty() bool {
	return !a.setsTerms() && a.plan == nil && a.note == nil && a.expires == nil
}

var quotaPattern = regexp.MustCompile(`^([\w-]+)=(\d[\d_]*)$`)

func (f *overrideFlags) amendment(flags *pflag.FlagSet, quotas []string) (a amendment, err error) {
	a = amendment{quotas: map[string]int64{}, exempt: f.exempt, blocked: f.blocked}
	for _, arg := range quotas {
		name, digits, _ := strings.Cut(arg, "=")
		quota, err := strconv.ParseInt(strings.ReplaceAll(digits, "_", ""), 10, 64)
		if _, repeated := a.quotas[name]; err != nil || repeated || !quotaPattern.MatchString(arg) {
			return a, usageErrorf("after KEY, give each limit once as LIMIT=QUOTA, such as minute=600")
		}
		a.quotas[name] = quota
	}
	if flags.Changed("plan") {
		a.plan = &f.plan
	}
	if flags.Changed("note") {
		a.note = &f.note
	}
	switch {
	case a.exempt && a.blocked, a.setsQuotas() && (a.exempt || a.blocked):
		err = usageErrorf("choose one of --exempt, --blocked, and quotas or a plan")
	case flags.Changed("for") && flags.Changed("until"):
		err = usageErrorf("choose one of --for and --until")
	case flags.Changed("for"):
		a.expires, err = expiryAfter(f.lasts)
	case flags.Changed("until"):
		a.expires, err = expiryAt(f.until)
	}
	return a, err
}

func expiryAfter(text string) (*time.Time, error) {
	if text == "ever" {
		return new(time.Time), nil
	}
	length, err := policy.ParseWindow(text)
	if err != nil {
		return nil, usageErrorf("--for: want a length such as 30m, 24h or 7d, or ever")
	}
	return new(time.Now().Add(length.Duration()).UTC()), nil
}

func expiryAt(text string) (*time.Time, error) {
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil && at.After(time.Now()) {
			return new(at.UTC()), nil
		}
	}
	return nil, usageErrorf(`--until: want a time in the future, as YYYY-MM-DD, "YYYY-MM-DD HH:MM" or RFC 3339`)
}

// amend stores old, which may be nil, with a's changes.
func (r *remote) amend(who subject, old *api.Override, a amendment) error {
	if err := r.checkLimits(slices.Collect(maps.Keys(a.quotas))); err != nil {
		return err
	}
	if old == nil && !a.setsTerms() {
		return errors.New("this caller has no override yet: add LIMIT=QUOTA, --plan, --exempt or --blocked")
	}
	o := api.Override{Exempt: a.exempt, Blocked: a.blocked}
	if old != nil && (!a.setsTerms() || old.Exempt == a.exempt && old.Blocked == a.blocked) {
		o = *old
	}
	for _, name := range r.limits() { // which leaves out those that a reload has removed
		_, typed := a.quotas[name]
		if quota, had := o.Quotas[name]; had && !typed {
			a.quotas[name] = quota
		}
	}
	o.Quotas = a.quotas
	if a.plan != nil {
		if _, known := r.policy.Plans[*a.plan]; !known && *a.plan != "" {
			return fmt.Errorf("the policy has no such plan; add it there, or name one of %q", slices.Sorted(maps.Keys(r.policy.Plans)))
		}
		o.Plan = *a.plan
	}
	if a.expires != nil {
		o.Expires = *a.expires
	}
	if a.note != nil {
		o.Note = who.conceal(*a.note)
	}
	return r.SetOverride(r.cmd.Context(), who.Ref, o)
}

// conceal puts the key's id in its place, since notes are often pasted from the caller's message.
func (s subject) conceal(note string) string {
	const shortest = 8 // a shorter key would be found inside ordinary words
	if len(s.key) < shortest {
		return note
	}
	return strings.ReplaceAll(note, s.key, s.String())
}
