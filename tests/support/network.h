// Machines for tests: network namespaces that a bridge joins.
#pragma once

#include <fcntl.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "tests/support/ranks.h"

namespace psctl::test {

// The bridge has a namespace too, so nothing of the machine's own network changes.
class NetworkTest : public RankTest {
 protected:
  static constexpr size_t kNodes = 4;
  static constexpr size_t kBridge = kNodes;

  void SetUp() override {
    if (Shell("/", fmt::format("ip netns add {0}; ip -n {0} link", Space(kBridge))).status != 0) {
      GTEST_SKIP() << "this test needs the right to make and enter network namespaces";
    }
    Ip(kBridge, "link add bridge0 up type bridge");
    for (size_t node = 0; node < kNodes; ++node) {
      SucceedInShell("ip netns add " + Space(node));
      Ip(kBridge, fmt::format("link add port{} up master bridge0 type veth peer name eth0 netns {}",
                              node, Space(node)));
      Ip(node, fmt::format("address add {}/24 dev eth0", Host(node)));
      Ip(node, "link set eth0 up");
      Ip(node, "link set lo up");
    }
  }

  void TearDown() override {
    for (size_t node = 0; node <= kBridge; ++node) Shell("/", "ip netns delete " + Space(node));
  }

  static std::string Space(size_t node) { return fmt::format("psctl-test-{}-{}", getpid(), node); }
  static std::string Host(size_t node) { return fmt::format("10.77.0.{}", node + 1); }
  void Ip(size_t node, const std::string& words) {
    SucceedInShell(fmt::format("ip -n {} {}", Space(node), words));
  }

  // Two servers and two trainers, each on a node of its own.
  static Processes::Options OnNodes(const std::string& run, const Settings& settings) {
    Processes::Options options = {2, 2, run, settings};
    for (size_t node = 0; node < kNodes; ++node) {
      options.hosts.push_back(Host(node));
      options.wrappers.push_back({"ip", "netns", "exec", Space(node)});
    }
    return options;
  }

  // Returns every packet that a node sent to the bridge while `work` ran, one after another.
  static std::string Capture(const std::function<void()>& work) {
    int tap = -1;
    // A socket stays in the namespace of the thread that made it.
    std::thread([&tap] {
      const int space = open(("/run/netns/" + Space(kBridge)).c_str(), O_RDONLY | O_CLOEXEC);
      if (setns(space, CLONE_NEWNET) == 0) {
        tap = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, htons(ETH_P_ALL));
      }
      close(space);
    }).join();
    const int room = 512 << 20;
    const int yes = 1;
    EXPECT_EQ(setsockopt(tap, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room), 0);
    EXPECT_EQ(setsockopt(tap, SOL_PACKET, PACKET_IGNORE_OUTGOING, &yes, sizeof yes), 0);
    work();

    std::string packets;
    std::string packet(1 << 20, '\0');
    for (ssize_t size = 0; (size = recv(tap, packet.data(), packet.size(), MSG_DONTWAIT)) > 0;) {
      packets.append(packet, 0, size);
    }
    tpacket_stats counts = {};
    socklen_t length = sizeof counts;
    EXPECT_EQ(getsockopt(tap, SOL_PACKET, PACKET_STATISTICS, &counts, &length), 0);
    EXPECT_EQ(counts.tp_drops, 0U);
    close(tap);
    return packets;
  }
};

}  // namespace psctl::test
