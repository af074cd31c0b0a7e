# Few lengths, since points of one length share their first model.
jtt.first_share: {choice: [0.02, 0.05, 0.1, 0.2]}
jtt.upweight: {choice: [1, 2, 5, 20, 50, 100]}
