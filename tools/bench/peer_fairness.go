// The Go side of the scheduling contract's figures: fairness.c, and herd, four-timers and tree.
package main

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

var fairnessWorkloads = map[string]func() string{
	"herd": herd, "four-timers": fourTimers, "shares": shares, "flood-tasks": floodOfTasks,
	"flood-wakes": floodOfWakeUps, "newcomer": newcomer, "jobs": jobs, "loop-wait": loopWait, "tree": tree,
}

var nsPerStep float64

// calibrate times workOn. The quickest of many short runs is one that nothing interrupted.
func calibrate() {
	const steps = 100_000
	least := time.Hour
	for range 50 {
		t := time.Now()
		spinSteps(steps)
		least = min(least, time.Since(t))
	}
	nsPerStep = per(least, steps)
}

// spinSteps uses its result, so that the compiler keeps the work. Xorshift never gives 0.
func spinSteps(steps int) {
	if workOn(1, steps) == 0 {
		checksum.Add(1)
	}
}

func spinFor(cpu time.Duration) { spinSteps(int(float64(cpu) / nsPerStep)) }

// A counter holds CPU time, on cache lines of its own.
type counter struct {
	cpu atomic.Int64
	_   [248]byte
}

func (c *counter) spin(cpu time.Duration) {
	const piece = 100 * time.Microsecond
	for ; cpu > 0; cpu -= piece {
		spinFor(piece)
		c.cpu.Add(int64(piece))
	}
}

func startLoops(count int) []counter {
	loops := make([]counter, count)
	for i := range loops {
		go loops[i].spin(time.Hour)
	}
	return loops
}

func cpuTimeOf(counters []counter) (total float64) {
	for i := range counters {
		total += float64(counters[i].cpu.Load())
	}
	return total
}

func herd() string {
	calibrate()
	wakesAt := time.Now().Add(500 * time.Millisecond)
	for range arg(1000) {
		go func() {
			time.Sleep(time.Until(wakesAt))
			spinFor(30 * time.Millisecond)
		}()
	}
	for time.Until(wakesAt) > 20*time.Millisecond {
		time.Sleep(time.Millisecond)
	}
	return lateness(time.Millisecond, 2500)
}

func fourTimers() string {
	var s []time.Duration
	for start := time.Now(); time.Since(start) < window; {
		var wg sync.WaitGroup
		first := time.Now().Add(5 * time.Millisecond)
		for i := range 4 {
			due := first.Add(time.Duration(i) * 100 * time.Microsecond)
			wg.Go(func() {
				time.Sleep(time.Until(due))
				if i == 3 {
					s = append(s, time.Since(due))
				}
				nanosleep(3 * time.Millisecond)
			})
		}
		wg.Wait()
	}
	return dist(s)
}

func shares() string {
	calibrate()
	loops, napper := startLoops(arg(8)), make([]counter, 1)
	go func() {
		for {
			napper[0].spin(3 * time.Millisecond)
			time.Sleep(1)
		}
	}()
	time.Sleep(window)
	return fmt.Sprintf("times=%.3f", cpuTimeOf(napper)/(cpuTimeOf(loops)/float64(len(loops))))
}

const shortWork = 20 * time.Microsecond

func floodWith(task func(), usualForEachP int) string {
	calibrate()
	procs := runtime.GOMAXPROCS(0)
	loops := startLoops(2 * procs)
	for range arg(usualForEachP * procs) {
		go task()
	}
	kept := cpuTimeOf(loops)
	c0, _ := usage()
	time.Sleep(window)
	c1, _ := usage()
	return fmt.Sprintf("part=%.3f", (cpuTimeOf(loops)-kept)/float64(c1-c0))
}

func workAndStartNext() {
	spinFor(shortWork)
	go workAndStartNext()
}

func floodOfTasks() string { return floodWith(workAndStartNext, 8) }

func floodOfWakeUps() string {
	return floodWith(func() {
		for {
			time.Sleep(time.Millisecond)
			spinFor(shortWork)
		}
	}, 200)
}

type job struct {
	length    time.Duration
	submitted time.Time
	began     atomic.Pointer[time.Time]
}

var jobsDone atomic.Int64

func (j *job) run() {
	now := time.Now()
	j.began.Store(&now)
	spinFor(j.length)
	jobsDone.Add(1)
}

func newcomer() string {
	const pause = 10 * time.Millisecond
	calibrate()
	slow := &job{length: time.Second}
	for range arg(400) {
		go slow.run()
	}
	time.Sleep(10 * pause)
	var quick []*job
	for start := time.Now(); time.Since(start) < window; time.Sleep(pause) {
		j := &job{submitted: time.Now()}
		quick = append(quick, j)
		go j.run()
	}
	time.Sleep(10 * pause)
	end := time.Now()
	var waits []time.Duration
	for _, j := range quick {
		j.began.CompareAndSwap(nil, &end)
		waits = append(waits, j.began.Load().Sub(j.submitted))
	}
	return dist(waits)
}

func jobs() string {
	calibrate()
	count, peak := arg(10_000), 0
	j := &job{length: 30 * time.Millisecond}
	t := time.Now()
	for range count {
		go j.run()
	}
	for done := false; !done; done = jobsDone.Load() == int64(count) {
		time.Sleep(20 * time.Millisecond)
		peak = max(peak, status("Threads"))
	}
	return fmt.Sprintf("threads=%d ms=%.1f", peak, ms(time.Since(t)))
}

func loopWait() string {
	longest := make([]time.Duration, arg(100))
	var wg sync.WaitGroup
	start := time.Now()
	for i := range longest {
		wg.Go(func() {
			for last := time.Duration(0); last < 2*window; {
				now := time.Since(start)
				if now-last > longest[i] {
					longest[i] = now - last
				}
				last = now
			}
		})
	}
	wg.Wait()
	return dist(longest)
}

var stacksInUse, peakStacks atomic.Int64

func forkAndJoin(depth int) {
	stacks := stacksInUse.Add(1)
	for peak := peakStacks.Load(); stacks > peak && !peakStacks.CompareAndSwap(peak, stacks); {
		peak = peakStacks.Load()
	}
	if depth == 0 {
		spinFor(5 * time.Microsecond)
	} else {
		var halves sync.WaitGroup
		for range 2 {
			halves.Go(func() { forkAndJoin(depth - 1) })
		}
		halves.Wait()
	}
	stacksInUse.Add(-1)
}

func tree() string {
	calibrate()
	t := time.Now()
	forkAndJoin(arg(22))
	return fmt.Sprintf("stacks=%d ms=%.1f", peakStacks.Load(), ms(time.Since(t)))
}
