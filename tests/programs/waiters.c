/* Threads that each wait in one way, and are named for it. It prints "ready". For each line of
   input, the threads that take turns do some rounds, and then it prints "done". */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#define THREAD(name) static void *name(void *unused)
#define NAMED() prctl(PR_SET_NAME, __func__)
enum { ROUNDS = 6, WORK_US = 30000 };

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static sem_t lock;
static int outgoing, accepted, pair[2];

/* A count of things to take, built as queues of tasks are. */
typedef struct { pthread_mutex_t mutex; pthread_cond_t filled; int count; } Queue;
static Queue request, task, result, finished;

static void put(Queue *queue) {
  pthread_mutex_lock(&queue->mutex);
  queue->count++;
  pthread_mutex_unlock(&queue->mutex);
  pthread_cond_signal(&queue->filled);
}

static void take(Queue *queue) {
  pthread_mutex_lock(&queue->mutex);
  while (!queue->count) pthread_cond_wait(&queue->filled, &queue->mutex);
  queue->count--;
  pthread_mutex_unlock(&queue->mutex);
}

THREAD(at_mutex) { NAMED(); pthread_mutex_lock(&held); return NULL; }
THREAD(in_sleep) { NAMED(); for (;;) sleep(100); }
THREAD(tcp_client) { NAMED(); char byte; return (void *)recv(outgoing, &byte, 1, 0); }
THREAD(tcp_server) { NAMED(); char byte; return (void *)read(accepted, &byte, 1); }
THREAD(on_pair) { NAMED(); char byte; return (void *)read(pair[0], &byte, 1); }

/* It waits at one place, as a worker does, but for a lock of the kind that Python has. */
THREAD(at_semaphore) { NAMED(); for (;;) sem_wait(&lock); }

/* It waits for requests, and each takes a while. */
THREAD(worker) {
  NAMED();
  for (;;) {
    take(&task);
    usleep(WORK_US);
    put(&result);
  }
}

__attribute__((noipa)) static void ask_worker(void) {
  volatile char frame[1024] = {0}; /* as the frames of real work take */
  put(&task);
  take(&result);
  frame[0]++;
}

/* It waits for requests and for the worker's replies through the very same call. */
THREAD(asker) {
  NAMED();
  for (;;) {
    take(&request);
    ask_worker();
    put(&finished);
  }
}

int main(void) {
  struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  outgoing = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (void *)&address, size) || listen(listener, 1)) return 1;
  if (getsockname(listener, (void *)&address, &size)) return 1;
  if (connect(outgoing, (void *)&address, size)) return 1;
  accepted = accept(listener, NULL, NULL);
  socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* for machines with Yama */
  pthread_mutex_lock(&held);
  sem_init(&lock, 0, 0);

  void *(*bodies[])(void *) = {at_mutex, at_semaphore, in_sleep, tcp_client,
                               tcp_server, on_pair, worker, asker};
  pthread_t thread;
  for (unsigned i = 0; i < sizeof bodies / sizeof *bodies; i++)
    pthread_create(&thread, NULL, bodies[i], NULL);
  setlinebuf(stdout);
  puts("ready");
  for (char line[80]; fgets(line, sizeof line, stdin); puts("done"))
    for (int round = 0; round < ROUNDS; round++) {
      put(&request);
      take(&finished);
      sem_post(&lock);
      usleep(WORK_US);
    }
}
