# Builds the emulated driver. `run` calls this, with OUT set to a folder under build/.

SOURCES := $(wildcard src/*.cpp src/*/*.cpp)
OBJECTS := $(SOURCES:src/%.cpp=$(OUT)/%.o)
COMPILE := $(shell command -v ccache) $(CXX) -std=c++20 -Isrc -pipe -fPIC -fvisibility=hidden -MMD -MP \
  -Wall -Wextra -Wno-missing-field-initializers

# Only what runs for each instruction repays the optimiser's time.
OPTIMIZE := -O0
$(OUT)/ptx/%.o: OPTIMIZE := -O1
$(OUT)/machine/%.o $(OUT)/instructions/%.o: OPTIMIZE := \
  -O2 -march=native -fvect-cost-model=dynamic -ffp-contract=off -fno-math-errno -fno-trapping-math

$(OUT)/libcuda.so.1: $(OBJECTS)
	$(CXX) -shared -Wl,-soname,libcuda.so.1,-Bsymbolic,-z,nodelete,-z,defs -o $@.new $^ -ldl -pthread
	mv $@.new $@

$(OUT)/%.o: src/%.cpp Makefile
	mkdir -p $(@D)
	$(COMPILE) $(OPTIMIZE) -c $< -o $@

-include $(OBJECTS:.o=.d)
