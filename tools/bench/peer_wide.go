// The Go side of the other calls and shapes. Each workload has the name and sizes of its twin in cede/.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"runtime"
	"sync"
	"time"
)

var wideWorkloads = map[string]func() string{
	"chan-1k": largeElements, "traffic": traffic, "deadlines": deadlines, "chan-waiters": channelWaiters,
	"select-wide": selectWide, "select-blocking": selectBlocking, "select-wide-blocking": selectWideBlocking,
	"rwlock": rwlock, "cond": cond, "mutex-yield": mutexYield, "mutex-waiters": mutexWaiters,
	"once": once, "waitgroup": waitGroup,
	"timer-reset": timerReset, "timers-pending": timersPending, "ticker": ticker,
	"fork-deep": forkDeep, "fork-uneven": forkUneven, "group": groupWait, "group-cancel": groupCancel, "local": localGet,
	"pipe": pipePingpong, "connections": connections, "dial": dial,
	"thread-pingpong": threadPingpong, "thread-spawn": threadSpawn, "thread-mutex": threadMutex,
	"thread-feed": threadFeed, "udp": udp, "stream": stream,
	"now": readClock, "trylock": tryLock, "lock-thread": lockThread, "marked": markedCall,
	"chan-life": channelLife, "chan-try": tryEmptyChannel,
	"workers": workers, "mutex-work": mutexWork,
	"mutex-seldom": mutexSeldom, "barrier": phases,
	"parked-packable": parked, // Go has one kind of stack
}

func each(start time.Time, operations int) string {
	return fmt.Sprintf("ns=%.2f", per(time.Since(start), operations))
}

func expect(got, wanted int) {
	if got != wanted {
		log.Fatalf("got %d, not %d", got, wanted)
	}
}

func timeTasks(count, operationsEach int, task func()) string {
	var wg sync.WaitGroup
	t := time.Now()
	for range count {
		wg.Go(task)
	}
	wg.Wait()
	return each(t, count*operationsEach)
}

// timeThreads uses locked goroutines, the nearest that Go has to plain threads.
func timeThreads(count, operationsEach int, body func()) string {
	return timeTasks(count, operationsEach, func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		body()
	})
}

// ---- Channels ----

func largeElements() string {
	const n = 1_000_000
	c := make(chan [128]int, 64)
	t := time.Now()
	go func() {
		for block := [128]int{}; block[0] < n; block[0]++ {
			c <- block
		}
	}()
	for i := range n {
		block := <-c
		expect(block[0], i)
	}
	return each(t, n)
}

func feedInRounds(receivers, rounds int, receive func(c <-chan int, rounds int)) string {
	channels := make([]chan int, receivers)
	var wg sync.WaitGroup
	t := time.Now()
	for i := range channels {
		channels[i] = make(chan int)
		wg.Go(func() { receive(channels[i], rounds) })
	}
	for round := range rounds {
		for _, c := range channels {
			c <- round
		}
	}
	wg.Wait()
	return each(t, receivers*rounds)
}

func traffic() string {
	return feedInRounds(arg(10_000), 100, func(c <-chan int, rounds int) {
		for round := range rounds {
			expect(<-c, round)
		}
	})
}

func deadlines() string {
	return feedInRounds(arg(50_000), 10, func(c <-chan int, rounds int) {
		timeout := time.NewTimer(time.Hour)
		defer timeout.Stop()
		for round := range rounds {
			select {
			case v := <-c:
				expect(v, round)
			case <-timeout.C:
				log.Fatal("timed out")
			}
			timeout.Reset(time.Hour)
		}
	})
}

// timeWaiters calls release once all n goroutines have come to their wait.
func timeWaiters(n int, wait, release func()) string {
	var wg, notWaiting sync.WaitGroup
	notWaiting.Add(n)
	body := func() { notWaiting.Done(); wait() }
	t := time.Now()
	for range n {
		wg.Go(body)
	}
	notWaiting.Wait()
	release()
	wg.Wait()
	return each(t, n)
}

func channelWaiters() string {
	n := arg(100_000)
	c := make(chan int)
	return timeWaiters(n, func() { <-c }, func() {
		for i := range n {
			c <- i
		}
	})
}

// ---- Locks ----

func rwlock() string {
	const rivals, n = 8, 2_000_000
	lockingsPerWrite := arg(1000)
	var mu sync.RWMutex
	count := 0
	result := timeTasks(rivals, n, func() {
		seen, nextWrite := 0, 0
		for i := range n {
			if i == nextWrite {
				nextWrite += lockingsPerWrite
				mu.Lock()
				count++
				mu.Unlock()
				continue
			}
			mu.RLock()
			if count < seen {
				log.Fatal("the count fell")
			}
			seen = count
			mu.RUnlock()
		}
	})
	expect(count, rivals*((n-1)/lockingsPerWrite+1))
	return result
}

func cond() string {
	const n = 1_000_000
	var mu sync.Mutex
	changed := sync.NewCond(&mu)
	count, players := 0, 0
	result := timeTasks(2, n, func() {
		mu.Lock()
		defer mu.Unlock()
		me := players
		players++
		for range n {
			for count%2 != me {
				changed.Wait()
			}
			count++
			changed.Signal()
		}
	})
	expect(count, 2*n)
	return result
}

func mutexYield() string {
	const rivals, n = 8, 100_000
	var mu sync.Mutex
	count := 0
	result := timeTasks(rivals, n, func() {
		for range n {
			mu.Lock()
			count++
			runtime.Gosched()
			mu.Unlock()
		}
	})
	expect(count, rivals*n)
	return result
}

func mutexWaiters() string {
	n := arg(100_000)
	var mu sync.Mutex
	count := 0
	mu.Lock()
	result := timeWaiters(n, func() { mu.Lock(); count++; mu.Unlock() }, mu.Unlock)
	expect(count, n)
	return result
}

func once() string {
	const n = 100_000_000
	var first sync.Once
	count := 0
	countOne := func() { count++ }
	t := time.Now()
	for range n {
		first.Do(countOne)
	}
	expect(count, 1)
	return each(t, n)
}

func waitGroup() string {
	const n = 10_000_000
	var wg sync.WaitGroup
	t := time.Now()
	for range n {
		wg.Add(1)
		wg.Done()
		wg.Wait()
	}
	return each(t, n)
}

// ---- Timers ----

func timerReset() string {
	const n = 3_000_000
	timer := time.NewTimer(time.Hour)
	t := time.Now()
	for range n {
		timer.Reset(time.Hour)
	}
	return each(t, n)
}

// timersPending uses AfterFunc: a channel timer is not pending in Go until a goroutine waits on it.
func timersPending() string {
	timers := make([]*time.Timer, arg(1_000_000))
	t := time.Now()
	for i := range timers {
		timers[i] = time.AfterFunc(time.Hour, func() { log.Fatal("a timer fired") })
	}
	for _, timer := range timers {
		timer.Stop()
	}
	return each(t, len(timers))
}

func ticker() string {
	const tickers, n = 1000, 100
	before, _ := usage()
	result := timeTasks(tickers, n, func() {
		ticks := time.NewTicker(2 * time.Millisecond)
		defer ticks.Stop()
		for range n {
			<-ticks.C
		}
	})
	after, _ := usage()
	return fmt.Sprintf("%s cpu_ns=%.0f", result, per(after-before, tickers*n))
}

// ---- Fork-join, groups and context values ----

func descend(depth int) int {
	if depth == 1 {
		return 1
	}
	var child sync.WaitGroup
	below := 0
	child.Go(func() { below = descend(depth - 1) })
	child.Wait()
	return below + 1
}

func fibonacci(n int) int {
	if n < 2 {
		return 1
	}
	var children sync.WaitGroup
	var parts [2]int
	for i := range parts {
		children.Go(func() { parts[i] = fibonacci(n - 1 - i) })
	}
	children.Wait()
	return parts[0] + parts[1] + 1
}

func timeCalls(function func(int) int, input, tasks, repeats int) string {
	t := time.Now()
	for range repeats {
		expect(function(input), tasks)
	}
	return each(t, tasks*repeats)
}

func forkDeep() string   { return timeCalls(descend, 10_000, 10_000, 20) }
func forkUneven() string { return timeCalls(fibonacci, 27, 635_621, 1) }

// runGroup returns the first error of n tasks. That error cancels the rest, and so may meanwhile.
func runGroup(n int, task func(context.Context) error, meanwhile func(context.CancelCauseFunc)) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	var wg sync.WaitGroup
	body := func() {
		if err := task(ctx); err != nil {
			cancel(err)
		}
	}
	for range n {
		wg.Go(body)
	}
	meanwhile(cancel)
	wg.Wait()
	return context.Cause(ctx)
}

func groupWait() string {
	const groups, tasks = 100_000, 10
	t := time.Now()
	for range groups {
		check(runGroup(tasks, func(context.Context) error { return nil }, func(context.CancelCauseFunc) {}))
	}
	return each(t, groups*tasks)
}

func groupCancel() string {
	const groups, tasks = 400, 1000
	silent := make(chan struct{})
	var notWaiting sync.WaitGroup
	wait := func(ctx context.Context) error {
		notWaiting.Done()
		select {
		case <-silent:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	t := time.Now()
	for range groups {
		notWaiting.Add(tasks)
		if runGroup(tasks, wait, func(cancel context.CancelCauseFunc) { notWaiting.Wait(); cancel(nil) }) == nil {
			log.Fatal("not cancelled")
		}
	}
	return each(t, groups*tasks)
}

func localGet() string {
	const n = 50_000_000
	type key struct{}
	value := new(int)
	ctx := context.WithValue(context.Background(), key{}, value)
	t := time.Now()
	for range n {
		if ctx.Value(key{}).(*int) != value {
			log.Fatal("bad value")
		}
	}
	return each(t, n)
}

// ---- Pipes and connections ----

type end struct {
	in  io.Reader
	out io.Writer
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// timeConversations has ends 0 and 1 talk to each other, then 2 and 3, and so on, all at once.
func timeConversations(ends []end, roundTrips int) string {
	var wg sync.WaitGroup
	t := time.Now()
	for i, e := range ends {
		asks := i%2 == 1
		wg.Go(func() {
			message := make([]byte, 64)
			for range roundTrips {
				if asks {
					must(e.out.Write(message))
				}
				must(io.ReadFull(e.in, message))
				if !asks {
					must(e.out.Write(message))
				}
			}
		})
	}
	wg.Wait()
	return each(t, len(ends)/2*roundTrips)
}

func pipePingpong() string {
	ends := make([]end, 2)
	for i := range ends {
		var err error
		ends[i].in, ends[1-i].out, err = os.Pipe()
		check(err)
	}
	return timeConversations(ends, 30_000)
}

func connections() string {
	address := fmt.Sprint("@cede-bench-", os.Getpid())
	ln := must(net.Listen("unix", address))
	var ends []end
	for range arg(10_000) {
		client := must(net.Dial("unix", address))
		server := must(ln.Accept())
		ends = append(ends, end{client, client}, end{server, server})
	}
	return timeConversations(ends, 4)
}

// dial turns off keep-alive probes, whose system calls cede does not make.
func dial() string {
	const n = 3000
	ln, dialer := listenPlainly(), net.Dialer{KeepAlive: -1}
	go func() {
		for {
			check(must(ln.Accept()).Close())
		}
	}()
	address, buf := ln.Addr().String(), make([]byte, 1)
	t := time.Now()
	for range n {
		c := must(dialer.Dial("tcp4", address))
		if _, err := c.Read(buf); err != io.EOF {
			log.Fatal("the server did not hang up: ", err)
		}
		check(c.Close())
	}
	return each(t, n)
}

func udp() string {
	const n = 20_000
	server := must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	go func() {
		for buf := make([]byte, 64); ; {
			_, from, err := server.ReadFromUDPAddrPort(buf)
			check(err)
			must(server.WriteToUDPAddrPort(buf, from))
		}
	}()
	client, buf := must(net.Dial("udp4", server.LocalAddr().String())), make([]byte, 64)
	return timeTasks(1, n, func() {
		for range n {
			must(client.Write(buf))
			must(io.ReadFull(client, buf))
		}
	})
}

func stream() string {
	const size, n = 64 << 10, 8000
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	ln := must(config.Listen(context.Background(), "tcp4", "127.0.0.1:0"))
	go func() {
		server, block := must(ln.Accept()), make([]byte, size)
		for range n {
			must(server.Write(block))
		}
	}()
	client, block := must(net.Dial("tcp4", ln.Addr().String())), make([]byte, size)
	t := time.Now()
	for range n {
		must(io.ReadFull(client, block))
	}
	return each(t, n)
}

// ---- From threads ----

func threadFeed() string {
	const n = 2_500_000
	queue := make(chan int, 1024)
	go func() {
		for range queue {
		}
	}()
	return timeThreads(1, n, func() {
		for v := range n {
			queue <- v
		}
	})
}

func threadPingpong() string {
	const n = 10_000
	ping, pong := make(chan int), make(chan int)
	go func() {
		for v := range ping {
			pong <- v + 1
		}
	}()
	return timeThreads(1, n, func() {
		for v := 0; v < n; v = <-pong {
			ping <- v
		}
	})
}

func threadSpawn() string {
	const n = 1_000_000
	return timeThreads(1, n, func() {
		var wg sync.WaitGroup
		done := func() { wg.Done() }
		wg.Add(n)
		for range n {
			go done()
		}
		wg.Wait()
	})
}

func threadMutex() string {
	const threads, n = 4, 5_000_000
	var mu sync.Mutex
	count := 0
	result := timeThreads(threads, n, func() {
		for range n {
			mu.Lock()
			count++
			mu.Unlock()
		}
	})
	expect(count, threads*n)
	return result
}
