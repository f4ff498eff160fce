// The Go side of cede/programs.c and cede/server.c, and of http-load, readers and dials.
package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var programWorkloads = map[string]func() string{
	"http-load": httpLoad, "gateway": gateway, "pipeline": pipeline, "pair-and-jobs": pairAndJobs,
	"readers": readers, "dials": dials,
}

// ---- The server ----

var (
	hello      = []byte("HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, World!")
	badGateway = []byte("HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")
	served     atomic.Int64
)

type handler func(request []byte) (response []byte)

func serve(c net.Conn, handle handler) {
	defer c.Close()
	blank, buf := []byte("\r\n\r\n"), make([]byte, 4096)
	for have := 0; have < len(buf); {
		n, err := c.Read(buf[have:])
		if err != nil {
			return
		}
		rest := buf[:have+n]
		for i := bytes.Index(rest, blank); i >= 0; i = bytes.Index(rest, blank) {
			if _, err := c.Write(handle(rest)); err != nil {
				return
			}
			served.Add(1)
			rest = rest[i+len(blank):]
		}
		have = copy(buf, rest)
	}
}

// listenPlainly uses neither multipath TCP nor keep-alive probes, as cede does not.
func listenPlainly() net.Listener {
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	return must(config.Listen(context.Background(), "tcp4", "127.0.0.1:0"))
}

func startServer(handle handler) (address string) {
	ln := listenPlainly()
	go func() {
		for {
			go serve(must(ln.Accept()), handle)
		}
	}()
	return ln.Addr().String()
}

func findProgram(name string) string { return filepath.Join(filepath.Dir(must(os.Executable())), name) }

func reportLoad(address string, onNextCPU bool) string {
	_, port, _ := strings.Cut(address, ":")
	load, rate := findProgram("load"), strconv.Itoa(arg(0))
	cmd := exec.Command(load, port, rate)
	if onNextCPU {
		cmd = exec.Command("taskset", "-c", "1", load, port, rate, "spin")
	}
	cmd.Stderr = os.Stderr
	// Reading to the end first keeps Wait's system call from holding a P.
	output := must(cmd.StdoutPipe())
	before, _ := usage()
	check(cmd.Start())
	figures := must(io.ReadAll(output))
	check(cmd.Wait())
	after, _ := usage()
	return fmt.Sprintf("%s cpu_us=%.2f", figures, per(after-before, int(served.Load()))/1e3)
}

func sayHello([]byte) []byte { return hello }

func httpLoad() string { return reportLoad(startServer(sayHello), true) }

// ---- The gateway ----

type backend struct {
	address string
	idle    chan net.Conn
}

func (b backend) ask(ctx context.Context) (err error) {
	var c net.Conn
	select {
	case c = <-b.idle:
	default:
		if c, err = new(net.Dialer).DialContext(ctx, "tcp4", b.address); err != nil {
			return err
		}
	}
	deadline, _ := ctx.Deadline()
	check(c.SetDeadline(deadline))
	message := make([]byte, 64)
	if _, err = c.Write(message); err == nil {
		_, err = io.ReadFull(c, message)
	}
	if err == nil {
		select {
		case b.idle <- c:
			return nil
		default:
		}
	}
	c.Close()
	return err
}

func askAll(backends []backend) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	var wg sync.WaitGroup
	errs := make([]error, len(backends))
	for i, b := range backends {
		wg.Go(func() { errs[i] = b.ask(ctx) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

func gateway() string {
	others := exec.Command(findProgram("backends"))
	output := must(others.StdoutPipe())
	check(others.Start())
	var backends []backend
	for _, address := range strings.Fields(must(bufio.NewReader(output).ReadString('\n'))) {
		backends = append(backends, backend{address, make(chan net.Conn, 64)})
	}
	figures := reportLoad(startServer(func(request []byte) []byte {
		if askAll(backends) != nil {
			return badGateway
		}
		if bytes.HasPrefix(request, []byte("GET /slow ")) {
			spinSteps(30_000_000)
		}
		return hello
	}), false)
	check(output.Close())
	check(others.Wait())
	return figures
}

// ---- The others ----

func pipeline() string {
	const items = 100_000
	made, worked := make(chan uint64, 64), make(chan uint64, 64)
	t := time.Now()
	go func() {
		for i := range uint64(items) {
			made <- workOn(i+1, 200)
		}
		close(made)
	}()
	go func() {
		var workers sync.WaitGroup
		for range 8 {
			workers.Go(func() {
				for item := range made {
					steps := 500
					if item%1000 == 0 {
						steps = 500_000
					} else if item%10 == 0 {
						steps = 10_000
					}
					worked <- workOn(item, steps)
				}
			})
		}
		workers.Wait()
		close(worked)
	}()
	var sum uint64
	for item := range worked {
		sum += workOn(item, 400)
	}
	return fmt.Sprintf("%s checksum=%x", each(t, items), sum)
}

func pairAndJobs() string {
	calibrate()
	pings, pongs := make(chan struct{}, 1), make(chan struct{}, 1)
	go func() {
		for range pings {
			pongs <- struct{}{}
		}
	}()
	var jobs sync.WaitGroup
	waits, trips, t := make([]time.Duration, 2000), 0, time.Now()
	for i := range waits {
		started := time.Now()
		jobs.Go(func() {
			waits[i] = time.Since(started)
			spinFor(100 * time.Microsecond)
		})
		for time.Since(started) < 250*time.Microsecond {
			for range 16 {
				pings <- struct{}{}
				<-pongs
			}
			trips += 16
		}
	}
	jobs.Wait()
	return each(t, trips) + " " + dist(waits)
}

func readers() string {
	const messages = 50_000
	in, out, err := os.Pipe()
	check(err)
	receipts := make(chan struct{})
	for range arg(1000) {
		go func() {
			for message := make([]byte, 64); ; receipts <- struct{}{} {
				must(io.ReadFull(in, message))
			}
		}()
	}
	time.Sleep(50 * time.Millisecond)
	message, t := make([]byte, 64), time.Now()
	for range messages {
		must(out.Write(message))
		<-receipts
	}
	return each(t, messages)
}

// dials reads the count of threads only at the end, since Go ends none.
func dials() string {
	count, ln := arg(2000), listenPlainly()
	kept := make(chan net.Conn, 2*count)
	go func() {
		for {
			kept <- must(ln.Accept())
		}
	}()
	var wg sync.WaitGroup
	dialer, t := net.Dialer{KeepAlive: -1}, time.Now()
	for range count {
		wg.Go(func() { kept <- must(dialer.Dial("tcp4", ln.Addr().String())) })
	}
	wg.Wait()
	return fmt.Sprintf("ms=%.1f threads=%d", ms(time.Since(t)), status("Threads"))
}
