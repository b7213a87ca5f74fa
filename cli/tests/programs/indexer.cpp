// Optimised C++ with much inlining and many distinct stacks: `indexer SECONDS` of CPU time.

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <iterator>
#include <map>
#include <random>
#include <regex>
#include <sstream>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#define STEP __attribute__((noinline))

namespace corpus {

using Words = std::vector<std::string>;

STEP std::string generate(std::mt19937 &random) {
    std::ostringstream text;
    for (int word = 0; word < 3000; word++) {
        for (unsigned letters = 2 + random() % 4; letters > 0; letters--) {
            text << char('a' + random() % 9);
        }
        text << (word % 12 ? " " : ". ");
    }
    return text.str();
}

STEP Words tokenize(const std::string &text) {
    std::istringstream stream(text);
    return {std::istream_iterator<std::string>(stream), {}};
}

STEP long match_phrases(const std::string &text) {
    long matches = 0;
    for (int at = 0; at < 4000; at += 200) {
        std::regex phrase("(ab|" + text.substr(at, 2) + ")[a-e]* \\w+");
        auto start = text.begin() + at;
        matches += std::distance(std::sregex_iterator(start, start + 200, phrase), {});
    }
    return matches;
}

struct Index {
    std::map<std::string, std::vector<int>> postings;

    STEP void add(const Words &words) {
        for (size_t at = 0; at < words.size(); at++) postings[words[at]].push_back(at);
    }

    STEP long rank(Words query) const {
        std::unordered_map<std::string, double> scores;
        for (const auto &[word, places] : postings) scores[word] = 1.0 / places.size();
        query.resize(500);
        std::stable_sort(query.begin(), query.end(), [&](const auto &a, const auto &b) {
            return scores[a] < scores[b];
        });
        return query.front().size();
    }
};

}  // namespace corpus

static volatile long sink;

STEP static void serve(const char *name, bool answers_queries, double seconds) {
    pthread_setname_np(pthread_self(), name);
    std::mt19937 random(answers_queries);
    while (std::clock() < seconds * CLOCKS_PER_SEC) {
        std::string text = corpus::generate(random);
        corpus::Words words = corpus::tokenize(text);
        corpus::Index index;
        index.add(words);
        sink = answers_queries ? index.rank(words) : corpus::match_phrases(text);
    }
}

int main(int, char **argv) {
    double seconds = std::atof(argv[1]);
    std::thread queries(serve, "queries", true, seconds * 0.7);
    serve("indexer", false, seconds);
    queries.join();
}
