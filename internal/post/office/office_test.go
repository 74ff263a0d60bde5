package office

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/link/linktest"
	"github.com/headwater/headwater/internal/post"
	"github.com/headwater/headwater/internal/topology"
	"github.com/headwater/headwater/internal/wan"
)

func TestMain(m *testing.M) { linktest.Main(m) }

// The site "shy" does not listen.
var members = []topology.Member{{Site: "a", Listens: true}, {Site: "b", Listens: true}, {Site: "shy"}}

// region is a hub and the members, with real brokers and links.
type region struct {
	*wan.Network
	t       *testing.T
	stores  map[string]*broker.Broker
	servers map[string]*linktest.Hub
	mu      sync.Mutex
	peers   map[[2]string]*link.Peer
}

func newRegion(t *testing.T) *region {
	t.Parallel()
	parsed, err := topology.Parse(&diag.Source{Text: `
sites: [{name: hub, tier: hub}, {name: a, tier: spoke}, {name: b, tier: spoke}, {name: shy, tier: spoke}]
defaults: {cross-region: {latency: 1ms, bandwidth: 10Gbps}}`})
	require.NoError(t, err)
	r := &region{Network: wan.New(parsed), t: t, stores: map[string]*broker.Broker{}, servers: map[string]*linktest.Hub{}, peers: map[[2]string]*link.Peer{}}
	t.Cleanup(r.Close)
	for _, site := range parsed.Sites {
		r.stores[site.Name] = linktest.Broker(t, broker.Config{Site: site.Name})
		r.servers[site.Name] = linktest.NewHub(t, r.stores[site.Name], link.ServerConfig{})
	}
	return r
}

func (r *region) link(from, to string) (*link.Peer, func(), error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ends := [2]string{from, to}
	if r.peers[ends] == nil {
		addr, err := r.Route(from, to, r.servers[to].Addr)
		if err != nil {
			return nil, nil, err
		}
		r.peers[ends] = link.Dial(link.PeerConfig{Dial: linktest.Dialer(addr, from, "n1")})
		r.t.Cleanup(r.peers[ends].Close)
	}
	return r.peers[ends], func() {}, nil
}

func (r *region) dialled(from, to string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.peers[[2]string{from, to}] != nil
}

type end struct {
	*Office
	t *testing.T
}

func (r *region) open(site string, members []topology.Member) end {
	var senders []string
	first := post.Event{Kind: post.Roster, Members: members}
	if site == "hub" {
		senders = []string{"a", "b", "shy"}
		first.Members, first.Pools = nil, [][]string{senders}
	}
	o, err := Open(Config{
		Store: r.stores[site], Channel: "l1", Site: site, Receiver: "hub", Members: members, Senders: senders, Pools: first.Pools,
		Link: func(to string) (*link.Peer, func(), error) { return r.link(site, to) },
	})
	require.NoError(r.t, err)
	r.t.Cleanup(o.Close)
	e := end{o, r.t}
	require.Equal(r.t, first, e.next())
	return e
}

func (e end) next() post.Event {
	ctx, cancel := context.WithTimeout(e.t.Context(), linktest.Hang)
	defer cancel()
	event, err := e.Next(ctx)
	require.NoError(e.t, err)
	return event
}

// await passes over other events.
func (e end) await(kind post.Kind, site string) []byte {
	for {
		if event := e.next(); event.Kind == kind && event.Site == site {
			return event.Letter
		}
	}
}

// reach sends a letter again after each loss, until it arrives.
func (e end) reach(to end, text string) {
	ctx, cancel := context.WithCancel(e.t.Context())
	var resending sync.WaitGroup
	defer resending.Wait()
	defer cancel()
	resending.Go(func() {
		for event, err := (post.Event{Kind: post.Lost}), error(nil); err == nil; event, err = e.Next(ctx) {
			if event.Kind == post.Lost {
				e.Send(to.config.Site, []byte(text))
			}
		}
	})
	for string(to.await(post.Letter, e.config.Site)) != text {
		continue
	}
}

func TestLettersOfAnySizeGoBothWaysOverOneLink(t *testing.T) {
	r := newRegion(t)
	a, b, shy := r.open("a", members), r.open("b", members), r.open("shy", members)
	large := make([]byte, post.MaxLetterBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	letters := [][]byte{{}, large[:1], large[:partBytes], large, large[:partBytes+1]}
	for i := range 1500 {
		letters = append(letters, large[i:i+20])
	}
	for _, pair := range [][2]end{{b, a}, {a, b}, {shy, a}, {a, shy}} {
		from, to := pair[0], pair[1]
		if from == shy { // The largest has gone both ways.
			letters = letters[4:]
		}
		for _, letter := range letters {
			from.Send(to.config.Site, letter)
		}
		for i, letter := range letters {
			event := to.next()
			require.True(t, event.Kind == post.Letter && event.Site == from.config.Site && bytes.Equal(letter, event.Letter), "letter %d", i)
		}
	}
	require.False(t, r.dialled("a", "b") || r.dialled("a", "shy") || r.dialled("shy", "b"))
}

func TestALetterWaitsForATaskThatIsStarting(t *testing.T) {
	r := newRegion(t)
	a := r.open("a", members)
	a.Send("b", []byte("early"))
	peer, _, err := r.link("a", "b")
	require.NoError(t, err)
	_, err = peer.Await(t.Context(), nil)
	require.NoError(t, err)
	require.Equal(t, "early", string(r.open("b", members).await(post.Letter, "a")))
}

func TestAReceiptWaitsForItsMemberOrIsMissed(t *testing.T) {
	r := newRegion(t)
	hub := r.open("hub", members)
	hub.Send("a", []byte("early"))
	a := r.open("a", members)
	require.Equal(t, "early", string(a.await(post.Letter, "hub")))
	a.Close()
	hub.await(post.Lost, "a")
	hub.Send("a", []byte("to nobody"))
	r.open("a", members).await(post.Lost, "hub")
}

func TestAReceiptCostsFewBytesAndNoAnswer(t *testing.T) {
	r := newRegion(t)
	hub, a := r.open("hub", members), r.open("a", members)
	hub.reach(a, "first")
	bytes := func() (total int64) {
		for _, direction := range r.Traffic() {
			total += direction.Bytes
		}
		return total
	}
	before := bytes()
	for range 100 {
		hub.Send("a", make([]byte, 20))
		for len(a.await(post.Letter, "hub")) != 20 {
			continue
		}
	}
	require.Less(t, bytes()-before, int64(100*(20+24)))
}

func TestBothEndsHearOfACutAndOfARestart(t *testing.T) {
	for _, pair := range [][2]string{{"b", "a"}, {"shy", "a"}, {"a", "hub"}} {
		t.Run(pair[0]+" dials "+pair[1], func(t *testing.T) {
			r := newRegion(t)
			ends := [2]end{r.open(pair[0], members), r.open(pair[1], members)}
			talk := func(text string) {
				ends[0].reach(ends[1], text)
				ends[1].reach(ends[0], text)
			}
			talk("at first")
			r.Cut(pair[0])
			ends[0].await(post.Lost, pair[1])
			ends[1].await(post.Lost, pair[0])
			for i, e := range ends {
				e.Send(pair[1-i], []byte("in the cut"))
				e.await(post.Lost, pair[1-i])
			}
			r.Heal(pair[0])
			talk("after the cut")
			for i, site := range pair {
				ends[i].Close()
				ends[1-i].await(post.Lost, site)
				ends[i] = r.open(site, members)
				talk("after the restart of " + site)
			}
		})
	}
}

func TestOrderHoldsAndEachGapIsToldThroughCuts(t *testing.T) {
	r := newRegion(t)
	a, b := r.open("a", members), r.open("b", members)
	random := rand.New(rand.NewPCG(1, 2))
	last, told := uint64(0), false
	for round, n := 0, uint64(0); round < 4; round++ {
		for i := range 200 {
			n++
			a.Send("b", append(binary.BigEndian.AppendUint64(nil, n), make([]byte, random.IntN(3*partBytes))...))
			if i == 100 && round > 0 {
				r.Cut("a")
				r.Heal("a")
			}
		}
		var got []post.Event
		ctx, cancel := context.WithCancel(t.Context())
		var resending sync.WaitGroup
		resending.Go(func() {
			for _, err := a.Next(ctx); err == nil; _, err = a.Next(ctx) {
				a.Send("b", []byte{byte(round)})
			}
		})
		for a.Send("b", []byte{byte(round)}); len(got) == 0 || !bytes.Equal(got[len(got)-1].Letter, []byte{byte(round)}); {
			got = append(got, b.next())
		}
		cancel()
		resending.Wait()
		for _, event := range got {
			if told = told || event.Kind == post.Lost; len(event.Letter) >= 8 {
				number := binary.BigEndian.Uint64(event.Letter)
				require.True(t, number == last+1 || told && number > last, "%d follows %d", number, last)
				last, told = number, false
			}
		}
	}
}

func TestOnlyMembersAreHeard(t *testing.T) {
	r := newRegion(t)
	a, b := r.open("a", members[:1]), r.open("b", members)
	require.ErrorIs(t, a.takeRequest("b", packet{kind: kindGreet}.encode()), errStranger)
	a.Send("b", []byte("x"))
	a.await(post.Lost, "b")
	a.SetRoster(members, nil)
	require.Equal(t, members, a.next().Members)
	b.reach(a, "now a member")
	a.SetRoster(members[:1], nil)
	a.await(post.Lost, "b")
	b.Send("a", []byte("no longer"))
	b.await(post.Lost, "a")
}

func TestAFullQueueDropsAndTells(t *testing.T) {
	a := newRegion(t).open("a", members)
	letter := make([]byte, post.MaxLetterBytes)
	for range MaxQueueBytes / len(letter) {
		a.Send("shy", letter)
	}
	a.await(post.Lost, "shy")
	require.False(t, a.sending())
}

func FuzzPacket(f *testing.F) {
	f.Add(packet{kind: kindPart | flagFirst, mark: 7, data: []byte("x")}.encode())
	f.Add(packet{kind: kindBye}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := parsePacket(data); err == nil {
			require.Equal(t, data, p.encode())
		}
	})
}
